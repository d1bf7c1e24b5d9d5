//! Finds the Rust objects that carry their own table of functions, as tasks and `anyhow`'s errors do.
//!
//! Pointers to such an object name only its header. But each function in the table is compiled for
//! the one type, and casts its argument back to it:
//!
//! ```text
//! block:  header with a pointer ---> table:  poll::<T>, dealloc::<T>, …
//!                                            `let harness = Harness::<T>::from_raw(ptr)`
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use hashbrown::HashMap;

use super::library::Target;
use super::typer::{Form, Typer};
use crate::graph::symbols::SymbolCache;
use crate::process::{Memory, Role};
use crate::symbols::types::{Shape, TypeKey};
use crate::trace::{Id, NodeId};

/// How far into a block the pointer to the table is looked for.
const HEADER: u64 = 56;
/// How many words of a table are tried.
const TABLE_WORDS: u64 = 10;
/// How many types are looked at from the variables of one function.
const MOST_TYPES: usize = 48;
/// The most words that are tried as a table's address.
const MOST_TABLES: usize = 100_000;

/// The addresses of the modules that have Rust in them.
pub struct RustModules(Vec<Range<u64>>);

impl RustModules {
    pub fn contain(&self, address: u64) -> bool {
        self.0.iter().any(|it| it.contains(&address))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Typer<'_> {
    /// Only those with types.
    pub fn modules_in_rust(&mut self, symbols: &mut SymbolCache) -> RustModules {
        let copy = self.copy;
        let modules = copy.modules.iter().filter(|it| it.role == Role::Program).enumerate();
        let modules = modules.filter(|&(index, module)| {
            let may_be = index == 0 || symbols.of(module).has_texts(".comment", &["rustc"])[0];
            let source = may_be.then(|| self.source(module)).flatten();
            source.is_some_and(|it| self.types.has_rust(it) && self.types.has_types(it))
        });
        RustModules(modules.map(|(_, module)| module.range.clone()).collect())
    }

    /// Returns the blocks that it has typed.
    pub fn name_erased(&mut self, rust: &RustModules) -> Result<Vec<(NodeId, TypeKey)>> {
        let (copy, mut tables, mut found) = (self.copy, HashMap::new(), Vec::new());
        let count = if rust.is_empty() { 0 } else { self.graph.nodes.len() };
        for node in (0..count).map(NodeId::from_index) {
            self.tick()?;
            let block = self.graph.nodes[node];
            for offset in (0..block.size.min(HEADER) / 8).map(|index| index * 8) {
                let word = copy.memory.word(block.address + offset);
                let Some(table) = word.filter(|&it| it % 8 == 0 && rust.contain(it)) else {
                    continue;
                };
                if self.is_typed(node)
                    || tables.len() >= MOST_TABLES && !tables.contains_key(&(table, offset))
                {
                    break;
                }
                let known = tables.entry((table, offset));
                let key = *known.or_insert_with(|| self.erased_type(table, offset, rust));
                if let Some(key) = key.filter(|&it| self.fits(node, it))
                    && self.name(node, key, Form::Object).is_some()
                {
                    self.queue_object(node, key);
                    found.push((node, key));
                }
            }
        }
        Ok(found)
    }

    /// The type of the objects that have a pointer to `table` at `offset`.
    fn erased_type(&mut self, table: u64, offset: u64, rust: &RustModules) -> Option<TypeKey> {
        let copy = self.copy;
        let words = Vec::from_iter((0..TABLE_WORDS).map_while(|it| copy.word(table + 8 * it)));
        // A trait's vtable has a size and an alignment after its first word.
        let is_of_trait = !rust.contain(*words.get(1)?) && words.get(2)?.is_power_of_two();
        let functions = words.into_iter().filter(|&it| !is_of_trait && rust.contain(it));
        let mut found = Vec::new();
        for code in functions {
            let Some((source, code)) = self.source_at(code) else { continue };
            let Some(function) = self.types.signatures(source, code).pop() else { continue };
            let variables = Vec::from_iter(function.variables.iter().map(|it| it.key));
            found.extend(self.pointees(&variables));
            found.extend(variables.iter().filter_map(|&it| self.raw_task(it)));
        }
        found.retain(|&it| self.has_table_at(it, offset));
        // The header has the table too. A later function, such as one that only frees, is more
        // likely to be shared with another type of the same size.
        found.into_iter().min_by_key(|&it| Reverse(self.types.get(it).size))
    }

    /// What variables of these types point to.
    fn pointees(&mut self, variables: &[TypeKey]) -> Vec<TypeKey> {
        let (mut all, mut found) = (variables.to_vec(), Vec::new());
        for index in 0..MOST_TYPES {
            let Some(&key) = all.get(index) else { break };
            match &self.types.get(key).shape {
                Shape::Pointer(pointee) => found.extend(*pointee),
                Shape::Record(record) => all.extend(record.members.iter().map(|it| it.key)),
                Shape::Array(_) | Shape::Scalar | Shape::Unknown => {}
            }
        }
        found
    }

    /// Whether it is a generic record that points to a record of functions from `offset`.
    fn has_table_at(&mut self, key: TypeKey, offset: u64) -> bool {
        let declared = self.types.get(key);
        let parameters = declared.record().map_or(&[][..], |it| &it.parameters);
        let is_generic = parameters.iter().any(|&it| self.types.get(it).name != "()");
        let slots = self.slots.at(self.types, key, offset);
        is_generic
            && slots.iter().any(|slot| {
                let Target::Object(table) = slot.target else { return false };
                let table = self.types.get(table);
                let mut members = table.record().into_iter().flat_map(|it| &it.members);
                members.any(|it| self.types.get(it.key).name.contains("fn("))
            })
    }
}
