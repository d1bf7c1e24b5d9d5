//! Types the blocks of Rust that no typed pointer leads to, from the calls that allocated them.
//!
//! Such a block may be leaked, or be held through an integer or by C. The standard library's
//! functions are generic, so the stack has its type, as in `Box::<Order>::new`.

use anyhow::Result;
use hashbrown::HashMap;

use super::erased::RustModules;
use super::library::{self, Target};
use super::spelling::{is_library, without_arguments};
use super::typer::{Form, InUse, Run, Typer};
use crate::graph::inventory::Callers;
use crate::symbols::types::{Shape, Signature, TypeKey};
use crate::trace::{Id, NodeId, OriginId};

/// The compiler keeps one copy of these for all types of a size, so their arguments may be another's.
const MERGED: [&str; 2] = ["::grow_one", "::reserve_rehash"];
const ARRAYS: [&str; 2] = ["alloc::vec::Vec::", "alloc::collections::vec_deque::VecDeque::"];
const TABLES: [&str; 2] = ["hashbrown::raw::RawTable::", "hashbrown::raw::inner::RawTable::"];

/// What one function says of the blocks that are allocated below it.
#[derive(Clone, Copy)]
enum Verdict {
    Made(Form, TypeKey),
    /// It is not the standard library's, so its callers know nothing of the block.
    Unknown,
}

impl Typer<'_> {
    /// Objects go first, as their pointers tell which part of an array is in use.
    pub fn start_from_allocations(
        &mut self,
        callers: &[(OriginId, Callers)],
        rust: &RustModules,
    ) -> Result<()> {
        if rust.is_empty() {
            return Ok(());
        }
        let callers: HashMap<_, _> =
            callers.iter().map(|(origin, calls)| (*origin, calls)).collect();
        let (mut by_origin, mut by_call) = (HashMap::new(), HashMap::new());
        for wanted in [Form::Object, Form::Table, Form::Array] {
            for node in (0..self.graph.nodes.len()).map(NodeId::from_index) {
                self.tick()?;
                if self.is_typed(node) {
                    continue;
                }
                let verdict =
                    by_origin.entry(self.graph.nodes[node].origin).or_insert_with_key(|origin| {
                        let mut calls = callers.get(origin)?.iter().filter(|&&it| rust.contain(it));
                        calls.find_map(|&code| {
                            *by_call.entry(code).or_insert_with(|| self.verdict_at(code))
                        })
                    });
                if let Some(Verdict::Made(form, key)) = *verdict
                    && form == wanted
                {
                    self.assign_made(node, form, key);
                    self.propagate()?;
                }
            }
        }
        Ok(())
    }

    fn verdict_at(&mut self, code: u64) -> Option<Verdict> {
        let (source, code) = self.source_at(code)?;
        self.types.signatures(source, code).iter().find_map(|call| self.verdict(call))
    }

    /// `None` leaves it to the caller.
    fn verdict(&mut self, call: &Signature) -> Option<Verdict> {
        // A method is `Vec<T>::push` or `<Vec<T>>::push`, by the scheme of mangling.
        let name = match call.name.strip_prefix('<').filter(|it| !it.contains(" as ")) {
            Some(method) => without_arguments(&method.replacen(">>::", ">::", 1)),
            None => without_arguments(&call.name),
        };
        let is_in = |scopes: &[&str]| scopes.iter().any(|it| name.starts_with(it));
        let element = call.parameters.first().copied();
        let is_allocator = call.name.contains("GlobalAlloc") || call.name.contains("__r");
        if is_allocator || MERGED.iter().any(|it| name.contains(it)) {
            None
        } else if is_in(&ARRAYS) {
            // Without a type, a buffer of numbers goes by its site, which says more.
            let element = element.filter(|&it| !matches!(self.types.get(it).shape, Shape::Scalar));
            Some(element.map_or(Verdict::Unknown, |it| Verdict::Made(Form::Array, it)))
        } else if is_in(&TABLES) {
            Some(Verdict::Made(Form::Table, library::table_entry(self.types, element?)))
        } else if let Some(key) = call.result.and_then(|it| self.boxed(it)) {
            Some(Verdict::Made(Form::Object, key))
        } else {
            (!is_library(&call.name)).then_some(Verdict::Unknown)
        }
    }

    /// The record that a result owns, if it is just a pointer to one.
    fn boxed(&mut self, result: TypeKey) -> Option<TypeKey> {
        let declared = self.types.get(result);
        (declared.size == 8 && !declared.name.starts_with('&')).then_some(())?;
        let slots = self.slots.at(self.types, result, 0);
        let Target::Object(key) = slots.iter().find(|it| it.is_pointer())?.target else {
            return None;
        };
        let pointee = self.types.get(key);
        let record = pointee.record()?;
        let is_unwritten = pointee.name.starts_with("core::mem::maybe_uninit::MaybeUninit<");
        if is_unwritten { record.parameters.first().copied() } else { Some(key) }
    }

    fn assign_made(&mut self, node: NodeId, form: Form, key: TypeKey) -> Option<()> {
        let stride = self.types.get(key).size;
        match form {
            Form::Object => self.assign_after_header(node, key, 0),
            Form::Array => {
                let count = self.count(node, stride)?;
                let in_use = InUse::Ring { first: 0, length: count };
                self.accept(form, Run { node, key, start: 0, count, in_use })
            }
            Form::Table => self.assign_table_by_size(node, key),
        }
    }
}
