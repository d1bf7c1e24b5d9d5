//! Types the blocks of C and C++ that only a `void *` leads to, or nothing, from the variable that
//! received them: `struct client *c = malloc(sizeof *c)`.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;

use super::erased::RustModules;
use super::library::Target;
use super::spelling::is_library;
use super::typer::{Form, Typer};
use crate::graph::inventory::Callers;
use crate::symbols::types::{Shape, Signature, TypeKey};
use crate::trace::{Id, NodeId, OriginId, TypeId};

/// Each stack may need a unit to be read, so only those with the most untyped bytes are looked at.
const MOST_ORIGINS: usize = 256;
/// How many of a block's pointers are compared with the type.
const COMPARED: usize = 64;

#[derive(Clone, Copy)]
struct Receiver {
    pointee: TypeKey,
    /// The variable is declared in the line that allocates. If not, its function returns its type.
    is_sure: bool,
}

impl Typer<'_> {
    pub fn start_from_receivers(
        &mut self,
        callers: &[(OriginId, Callers)],
        rust: &RustModules,
    ) -> Result<()> {
        let mut untyped = HashMap::<OriginId, (u64, NodeId)>::new();
        for (id, node) in self.graph.nodes.entries().filter(|it| it.1.type_id == TypeId::UNKNOWN) {
            untyped.entry(node.origin).or_insert((0, id)).0 += node.size;
        }
        let stacks = callers.iter().filter_map(|it| Some((*untyped.get(&it.0)?, it)));
        let mut stacks = Vec::from_iter(stacks);
        stacks.sort_unstable_by_key(|it| Reverse(it.0));
        let mut receivers = HashMap::new();
        for &((_, sample), (origin, calls)) in stacks.iter().take(MOST_ORIGINS) {
            self.progress.report("naming types")?;
            receivers.extend(self.receiver(sample, calls, rust).map(|it| (*origin, it)));
        }
        let count = if receivers.is_empty() { 0 } else { self.graph.nodes.len() };
        for node in (0..count).map(NodeId::from_index) {
            self.tick()?;
            if let Some(&Receiver { pointee, is_sure }) =
                receivers.get(&self.graph.nodes[node].origin)
                && !self.is_typed(node)
                && self.fits(node, pointee)
                && (is_sure || self.has_pointers_of(node, pointee))
                && self.name(node, pointee, Form::Object).is_some()
            {
                self.queue_object(node, pointee);
                self.propagate()?;
            }
        }
        Ok(())
    }

    /// It is looked for in the first function that is no wrapper of `malloc`.
    fn receiver(&mut self, block: NodeId, calls: &Callers, rust: &RustModules) -> Option<Receiver> {
        for &code in calls {
            let (source, code) = self.source_at(code).filter(|_| !rust.contain(code))?;
            let signatures = self.types.signatures(source, code);
            signatures.first()?;
            for call in &signatures {
                (!is_library(&call.name)).then_some(())?;
                let result = call.result.map(|it| self.types.get(it));
                let is_wrapper = result.is_some_and(|it| matches!(it.shape, Shape::Pointer(None)));
                match self.receiver_in(block, call) {
                    Some(found) if found.is_sure => return Some(found),
                    None if self.makes_header(block, call) => {}
                    found if !is_wrapper => return found,
                    _ => {}
                }
            }
        }
        None
    }

    /// Whether a function receives and returns the block as a smaller record, with which objects of
    /// several types begin.
    fn makes_header(&mut self, block: NodeId, call: &Signature) -> bool {
        let Some(key) = call.result.and_then(|it| self.types.get(it).pointee()) else {
            return false;
        };
        let header = self.types.get(key);
        let mut receivers = call.variables.iter().filter(|it| it.line == Some(call.line.into()));
        header.record().is_some()
            && header.size < self.graph.nodes[block].size
            && receivers.any(|it| {
                self.types
                    .get(it.key)
                    .pointee()
                    .is_some_and(|it| self.types.get(it).name == header.name)
            })
    }

    /// `None` if variables of several types could be it, or if nothing but its size speaks for one.
    fn receiver_in(&mut self, block: NodeId, call: &Signature) -> Option<Receiver> {
        let mut found = Vec::new();
        for variable in &call.variables {
            if let Some(pointee) = self.types.get(variable.key).pointee()
                && self.types.get(pointee).record().is_some()
                && self.fits(block, pointee)
            {
                let is_sure = call.line != 0 && variable.line == Some(call.line.into());
                found.push(Receiver { pointee, is_sure });
            }
        }
        let has_sure = found.iter().any(|it| it.is_sure);
        found.retain(|it| it.is_sure == has_sure);
        let name = &self.types.get(found.first()?.pointee).name;
        let result = call.result.and_then(|it| self.types.get(it).pointee());
        (has_sure || result.is_some_and(|it| self.types.get(it).name == *name)).then_some(())?;
        found.iter().all(|it| self.types.get(it.pointee).name == *name).then(|| found[0])
    }

    /// Whether the block has pointers, and only where the type can have them. A `void *` proves nothing.
    pub fn has_pointers_of(&mut self, node: NodeId, key: TypeKey) -> bool {
        let mut has_one = false;
        for edge in self.graph.edges.of(node).iter().take(COMPARED) {
            let slots = self.slots.at(self.types, key, edge.offset.into());
            has_one |= slots.iter().any(|it| it.is_pointer() && it.target != Target::Unknown);
            if slots.is_empty() {
                return false;
            }
        }
        has_one
    }
}
