//! Decides whether a block is what a pointer to it says.

use super::library::{self, Target, Used};
use super::slots::is_open_ended;
use super::spelling::{full_name, title};
use super::{Guess, Live, Run, Typer};
use crate::symbols::types::{Shape, Storage, TypeKey};
use crate::trace::{Node, NodeId, Time, TypeId};

/// How many control bytes hashbrown reads at once, by processor.
const GROUPS: [u64; 2] = [16, 8];
/// With so many elements, a block is no larger struct that merely begins with one.
const MANY: u64 = 16;
/// How many of a block's pointers are compared with a guess.
const COMPARED: usize = 64;
/// Where the length of an array is looked for, from the pointer to it.
const NEIGHBOURS: [i64; 9] = [8, 12, 16, 20, 24, -4, -8, -12, -16];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    Object,
    Array,
    Table,
}

/// Whether `size` bytes were asked for. A block that is older than the recording has the size that
/// glibc rounded it to.
fn has_size(block: Node, size: u64) -> bool {
    let rounded = || (size.saturating_add(23) & !15).max(32) - 8;
    size > 0 && (block.size == size || block.born == Time(0) && block.size == rounded())
}

/// How many elements fill the block, if they do.
fn count(block: Node, stride: u64) -> Option<u64> {
    let count = block.size.checked_div(stride)?;
    has_size(block, count * stride).then_some(count)
}

impl Typer<'_> {
    /// Gives a block the type that a pointer says, if it has none and its size agrees. `read` gives
    /// the word at a distance from the pointer.
    pub(super) fn claim(
        &mut self,
        node: NodeId,
        target: Target,
        read: &impl Fn(i64) -> Option<u64>,
    ) {
        let block = self.graph.nodes[node];
        if block.type_id != TypeId::UNKNOWN {
            return;
        }
        let Some(inside) = read(0).map(|it| it.wrapping_sub(block.address)) else { return };
        _ = match target {
            Target::Table { entry, mask } => self.claim_table(node, entry, inside, read(mask)),
            Target::Object(key) if inside == 0 => self.claim_object(node, key, read),
            Target::Elements(key, used) if inside == 0 => {
                self.claim_elements(node, key, used, read)
            }
            Target::Dynamic { vtable, header } if inside == 0 => {
                self.claim_dynamic(node, read(vtable), header)
            }
            _ => None,
        };
    }

    pub(super) fn fits(&mut self, node: NodeId, key: TypeKey) -> bool {
        let (block, claimed) = (self.graph.nodes[node], self.types.get(key));
        has_size(block, claimed.size)
            || block.size >= claimed.size.saturating_sub(7) && is_open_ended(self.types, &claimed)
    }

    fn claim_object(
        &mut self,
        node: NodeId,
        key: TypeKey,
        read: &impl Fn(i64) -> Option<u64>,
    ) -> Option<()> {
        let claimed = self.types.get(key);
        let is_record = claimed.record().is_some();
        if is_record && self.fits(node, key) {
            return self.name(node, key, Form::Object).map(|()| self.queue_object(node, key));
        }
        if let Some(key) = library::larger(self.types, key) {
            self.fits(node, key).then_some(())?;
            return self.name(node, key, Form::Object).map(|()| self.queue_object(node, key));
        }
        let count = count(self.graph.nodes[node], claimed.size)?;
        let is_counted = is_record
            && NEIGHBOURS
                .iter()
                .any(|&at| read(at).is_some_and(|it| u64::from(it as u32) == count));
        self.guesses.push(Guess { node, key, is_counted });
        Some(())
    }

    fn claim_elements(
        &mut self,
        node: NodeId,
        key: TypeKey,
        used: Used,
        read: &impl Fn(i64) -> Option<u64>,
    ) -> Option<()> {
        let (block, stride) = (self.graph.nodes[node], self.types.get(key).size);
        let count = count(block, stride)?;
        let index = |distance: i64, otherwise: u64| {
            let offset = read(distance)?.wrapping_sub(block.address);
            Some(if offset <= block.size { offset / stride } else { otherwise })
        };
        let (first, length) = match used {
            Used::All => (0, count),
            Used::Exactly(length) => {
                (0, read(length).filter(|it| has_size(block, it.saturating_mul(stride)))?)
            }
            Used::First(length) => (0, read(length)?),
            Used::Ring { head, length } => (read(head)?, read(length)?),
            Used::Between(from, to) => {
                let first = index(from, 0)?;
                (first, index(to, count)?.checked_sub(first)?)
            }
        };
        (first <= count && length <= count).then_some(())?;
        self.name(node, key, Form::Array)?;
        self.queue_run(Run { node, key, start: 0, count, live: Live::Ring { first, length } });
        Some(())
    }

    fn claim_table(
        &mut self,
        node: NodeId,
        key: TypeKey,
        control: u64,
        mask: Option<u64>,
    ) -> Option<()> {
        let count = mask?.checked_add(1).filter(|it| it.is_power_of_two())?;
        let (block, stride) = (self.graph.nodes[node], self.types.get(key).size);
        let start = control.checked_sub(count.checked_mul(stride)?).filter(|&it| it < 64)?;
        let end = control.checked_add(count)?;
        GROUPS.iter().find(|&&group| has_size(block, end.saturating_add(group)))?;
        self.name(node, key, Form::Table)?;
        self.queue_run(Run { node, key, start, count, live: Live::Table });
        Some(())
    }

    fn claim_dynamic(&mut self, node: NodeId, vtable: Option<u64>, header: u64) -> Option<()> {
        let (vtable, module) = (vtable?, self.copy.module_at(vtable?)?);
        let table = self.variable(module, Storage::Static(vtable.wrapping_sub(module.bias)))?;
        let key = self.types.get(table).record()?.implementor?;
        let size = self.types.get(key).size.checked_add(header)?;
        let size = if header > 0 { size.checked_next_multiple_of(8)? } else { size };
        has_size(self.graph.nodes[node], size).then_some(())?;
        self.name(node, key, Form::Object)?;
        self.queue_run(Run { node, key, start: header, count: 1, live: Live::One });
        Some(())
    }

    /// A plain pointer to a block of several times its type's size leads to an array, or else to
    /// the first member of something larger. It is believed if the block's pointers bear it out.
    pub(super) fn try_guess(&mut self, Guess { node, key, is_counted }: Guess) -> Option<()> {
        let (block, element) = (self.graph.nodes[node], self.types.get(key));
        (block.type_id == TypeId::UNKNOWN).then_some(())?;
        let count = count(block, element.size)?;
        if element.record().is_some() && !is_counted && count < MANY {
            return None;
        }
        for index in 0..self.graph.edges.of(node).len().min(COMPARED) {
            let edge = self.graph.edges.of(node)[index];
            let slots = self.slots.at(self.types, key, u64::from(edge.offset) % element.size);
            if let Target::Object(pointee) = slots.first()?.target
                && self.types.get(pointee).record().is_some()
            {
                // A link of an intrusive list points to its like, wherever that is embedded.
                let is_link = self.types.get(pointee).name == element.name;
                let is_typed = self.graph.nodes[edge.to].type_id != TypeId::UNKNOWN;
                let is_doubtful = is_link && !is_counted
                    || matches!(element.shape, Shape::Pointer(_))
                        && !self.fits(edge.to, pointee)
                        && !(is_typed && count >= MANY);
                (!is_doubtful).then_some(())?;
            }
        }
        self.name(node, key, if count == 1 { Form::Object } else { Form::Array })?;
        self.queue_run(Run {
            node,
            key,
            start: 0,
            count,
            live: Live::Ring { first: 0, length: count },
        });
        Some(())
    }

    fn name(&mut self, node: NodeId, key: TypeKey, form: Form) -> Option<()> {
        let id = self.ids.entry((key, form)).or_insert_with(|| {
            let name = title(&full_name(self.types, key)?);
            Some(self.titles.id(&match form {
                Form::Object => name,
                Form::Array => name + "[]",
                Form::Table => name.trim_end_matches("::entry").into(),
            }))
        });
        self.graph.nodes[node].type_id = (*id)?;
        Some(())
    }
}
