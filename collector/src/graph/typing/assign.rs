//! Decides whether a block has the type that a pointer to it promises.

use super::library::{self, Target, Used};
use super::slots::{Nearby, is_open_ended};
use super::spelling::{display_name, full_name};
use super::typer::{Form, Guess, InUse, Run, Typer};
use crate::symbols::types::{Shape, Storage, TypeKey};
use crate::trace::{NodeId, TypeId};

/// How many control bytes hashbrown reads at once, by processor.
const GROUPS: [u64; 2] = [16, 8];
/// With so many elements, a block is no larger struct that merely begins with one.
const MANY: u64 = 16;
/// How many of a block's pointers are compared with a guess.
const COMPARED: usize = 64;
/// Where the length of an array is looked for, from the pointer to it.
const NEIGHBOURS: [i64; 9] = [8, 12, 16, 20, 24, -4, -8, -12, -16];

impl Typer<'_> {
    /// Whether `size` bytes were asked for. A block that is older than the recording has the size
    /// that its allocator rounded it to.
    fn has_size(&self, node: NodeId, size: u64) -> bool {
        let block = self.graph.nodes[node];
        size > 0
            && (block.size == size
                || block.is_older() && self.copy.heaps.may_round(size, block.size))
    }

    /// How many elements fill the block, if they do.
    fn count(&self, node: NodeId, stride: u64) -> Option<u64> {
        let count = self.graph.nodes[node].size.checked_div(stride)?;
        self.has_size(node, count * stride).then_some(count)
    }

    /// Gives a block the type that a pointer promises, if it has none and its size agrees.
    pub fn assign(&mut self, node: NodeId, target: Target, read: &impl Nearby) {
        let block = self.graph.nodes[node];
        if block.type_id != TypeId::UNKNOWN {
            return;
        }
        let Some(inside) = read(0).map(|it| it.wrapping_sub(block.address)) else { return };
        _ = match target {
            Target::Table { entry, mask } => self.assign_table(node, entry, inside, read(mask)),
            // All other pointers lead to the start of their block.
            _ if inside != 0 => None,
            Target::Object(key) => self.assign_object(node, key, read),
            Target::Elements(key, used) => self.assign_elements(node, key, used, read),
            Target::Dynamic { vtable, header } => self.assign_dynamic(node, read(vtable), header),
            Target::Unknown | Target::Weak => None,
        };
    }

    pub fn fits(&mut self, node: NodeId, key: TypeKey) -> bool {
        let (block, declared) = (self.graph.nodes[node], self.types.get(key));
        self.has_size(node, declared.size)
            || block.size >= declared.size.saturating_sub(7) && is_open_ended(self.types, &declared)
    }

    fn assign_object(&mut self, node: NodeId, key: TypeKey, read: &impl Nearby) -> Option<()> {
        let declared = self.types.get(key);
        let is_record = declared.record().is_some();
        let fits = is_record && self.fits(node, key);
        if let Some(key) = if fits { Some(key) } else { library::larger(self.types, key) } {
            (fits || self.fits(node, key)).then_some(())?;
            return self.name(node, key, Form::Object).map(|()| self.queue_object(node, key));
        }
        let count = self.count(node, declared.size)?;
        let is_count = |&at: &i64| read(at).is_some_and(|it| u64::from(it as u32) == count);
        let is_counted = is_record && NEIGHBOURS.iter().any(is_count);
        self.guesses.push(Guess { node, key, is_counted });
        Some(())
    }

    fn assign_elements(
        &mut self,
        node: NodeId,
        key: TypeKey,
        used: Used,
        read: &impl Nearby,
    ) -> Option<()> {
        let (block, stride) = (self.graph.nodes[node], self.types.get(key).size);
        let count = self.count(node, stride)?;
        let index = |distance: i64, otherwise: u64| {
            let offset = read(distance)?.wrapping_sub(block.address);
            Some(if offset <= block.size { offset / stride } else { otherwise })
        };
        let (first, length) = match used {
            Used::All => (0, count),
            Used::Exactly(length) => {
                (0, read(length).filter(|it| self.has_size(node, it.saturating_mul(stride)))?)
            }
            Used::First(length) => (0, read(length)?),
            Used::Ring { head, length } => (read(head)?, read(length)?),
            Used::Between(from, to) => {
                let first = index(from, 0)?;
                (first, index(to, count)?.checked_sub(first)?)
            }
        };
        (first <= count && length <= count).then_some(())?;
        let in_use = InUse::Ring { first, length };
        self.accept(Form::Array, Run { node, key, start: 0, count, in_use })
    }

    fn assign_table(
        &mut self,
        node: NodeId,
        key: TypeKey,
        control: u64,
        mask: Option<u64>,
    ) -> Option<()> {
        let count = mask?.checked_add(1).filter(|it| it.is_power_of_two())?;
        let stride = self.types.get(key).size;
        let start = control.checked_sub(count.checked_mul(stride)?).filter(|&it| it < 64)?;
        let end = control.checked_add(count)?;
        GROUPS.iter().find(|&&group| self.has_size(node, end.saturating_add(group)))?;
        self.accept(Form::Table, Run { node, key, start, count, in_use: InUse::Table })
    }

    fn assign_dynamic(&mut self, node: NodeId, vtable: Option<u64>, header: u64) -> Option<()> {
        let (vtable, module) = (vtable?, self.copy.modules.at(vtable?)?);
        let table = self.variable(module, Storage::Static(vtable.wrapping_sub(module.bias)))?;
        let key = self.types.get(table).record()?.implementor?;
        let size = self.types.get(key).size.checked_add(header)?;
        let size = if header > 0 { size.checked_next_multiple_of(8)? } else { size };
        self.has_size(node, size).then_some(())?;
        self.accept(Form::Object, Run { node, key, start: header, count: 1, in_use: InUse::One })
    }

    /// A plain pointer to a block of several times its type's size leads to an array, or else to
    /// the first member of something larger. It is believed if the block's pointers bear it out.
    pub fn try_guess(&mut self, Guess { node, key, is_counted }: Guess) -> Option<()> {
        (self.graph.nodes[node].type_id == TypeId::UNKNOWN).then_some(())?;
        let element = self.types.get(key);
        let count = self.count(node, element.size)?;
        if element.record().is_some() && !is_counted && count < MANY {
            return None;
        }
        let is_text = element.size == 1 && self.begins_with_text(self.graph.nodes[node].address);
        let compared = if is_text { 0 } else { COMPARED };
        for index in 0..self.graph.edges.of(node).len().min(compared) {
            let edge = self.graph.edges.of(node)[index];
            let slots = self.slots.at(self.types, key, u64::from(edge.offset) % element.size);
            if let Target::Object(pointee) = slots.iter().find(|it| it.is_pointer())?.target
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
        let form = if count == 1 { Form::Object } else { Form::Array };
        let in_use = InUse::Ring { first: 0, length: count };
        self.accept(form, Run { node, key, start: 0, count, in_use })
    }

    /// Gives a block its type, and has its pointers followed.
    fn accept(&mut self, form: Form, run: Run) -> Option<()> {
        self.name(run.node, run.key, form)?;
        self.runs.extend((!self.graph.edges.of(run.node).is_empty()).then_some(run));
        Some(())
    }

    fn name(&mut self, node: NodeId, key: TypeKey, form: Form) -> Option<()> {
        let id = self.ids.entry((key, form)).or_insert_with(|| {
            let name = display_name(&full_name(self.types, key)?);
            Some(self.names.id(&match form {
                Form::Object => name,
                Form::Array => name + "[]",
                Form::Table => name.trim_end_matches("::entry").into(),
            }))
        });
        self.graph.nodes[node].type_id = (*id)?;
        Some(())
    }
}
