//! Carries types along the pointers in the blocks that have one, and names those pointers.

use anyhow::Result;

use super::slots::{Content, Slot};
use super::typer::{InUse, Run, Typer, near};
use crate::process::Memory;
use crate::trace::{Edge, Strength};

/// An edge of a stored graph may be weak because the program has said so, which no type overrules.
pub fn set_strength(edge: &mut Edge, strength: Strength) {
    if edge.strength != Strength::Weak {
        edge.strength = strength;
    }
}

impl Typer<'_> {
    /// Goes on until no typed block is left whose pointers are yet to be followed.
    pub fn propagate(&mut self) -> Result<()> {
        let single = |(node, key)| Run { node, key, start: 0, count: 1, in_use: InUse::One };
        while let Some(run) = self.runs.pop().or_else(|| self.objects.pop().map(single)) {
            for index in 0..self.graph.edges.of(run.node).len() {
                self.tick()?;
                self.follow(&run, index);
            }
        }
        Ok(())
    }

    pub fn propagate_and_guess(&mut self) -> Result<()> {
        self.propagate()?;
        while let Some(guess) = self.guesses.pop() {
            self.tick()?;
            self.try_guess(guess);
            self.propagate()?;
        }
        Ok(())
    }

    /// Names one of a block's edges or doubts it, and types the block that it leads to.
    fn follow(&mut self, run: &Run, index: usize) {
        let edge = self.graph.edges.of(run.node)[index];
        if edge.offset == u32::MAX {
            return;
        }
        let Some((offset, is_in_use)) = self.place_in_run(run, edge.offset.into()) else {
            return set_strength(&mut self.graph.edges.of_mut(run.node)[index], Strength::Doubtful);
        };
        if self.maybe_larger.contains(&run.node) && offset >= self.types.get(run.key).size {
            return;
        }
        let address = self.graph.nodes[run.node].address + u64::from(edge.offset);
        let is_consumed = self.consumed.get(&run.node).is_some_and(|it| it.contains(&address));
        let (read, slots) = (near(self.copy, address), self.slots.at(self.types, run.key, offset));
        let chosen = self.choose(&slots, &read, edge.to);
        if let Some((slot, _)) = chosen {
            let in_array = matches!(run.in_use, InUse::Ring { .. } | InUse::Stamped(_));
            let known = &slot.fields[usize::from(in_array)];
            let field = known
                .get()
                .unwrap_or_else(|| self.field(&slot.name.in_block(in_array), !slot.name.is_own));
            known.set(Some(field));
            self.graph.edges.of_mut(run.node)[index].field = field;
        }
        let strength = match chosen {
            _ if !is_in_use || is_consumed => Strength::Doubtful,
            Some((_, target)) => {
                self.assign(edge.to, target, &read);
                target.strength()
            }
            None => self.strength_of_unnamed(&slots, address, offset),
        };
        set_strength(&mut self.graph.edges.of_mut(run.node)[index], strength);
    }

    /// For an offset in a block: the offset in its object, and whether that object is in use.
    fn place_in_run(&mut self, run: &Run, offset: u64) -> Option<(u64, bool)> {
        let offset = offset.checked_sub(run.start)?;
        if matches!(run.in_use, InUse::One) {
            return Some((offset, true));
        }
        let stride = self.types.get(run.key).size;
        let element = offset.checked_div(stride).filter(|&it| it < run.count)?;
        let is_in_use = match run.in_use {
            _ if self.is_stored => true,
            InUse::Ring { first, length } => (element + run.count - first) % run.count < length,
            InUse::Stamped(stamp) => {
                let slot = self.graph.nodes[run.node].address + run.start + element * stride;
                self.copy
                    .memory
                    .word(slot.wrapping_add(stamp))
                    .is_none_or(|it| (it ^ element) & 1 == 1)
            }
            InUse::One | InUse::Table => {
                let control = self.graph.nodes[run.node].address + run.start + run.count * stride;
                let byte = self.copy.memory.bytes(control + run.count - 1 - element, 1);
                // The copy lacks the pages that have no pointer.
                byte.is_none_or(|it| it[0] < 0x80)
            }
        };
        Some((offset % stride, is_in_use))
    }

    /// For the word at `address`, which is at `offset` of its object and is no known pointer.
    pub fn strength_of_unnamed(&self, slots: &[Slot], address: u64, offset: u64) -> Strength {
        let read = near(self.copy, address);
        let may_point = |slot: &Slot| match slot.content {
            Content::Pointer | Content::Union | Content::Opaque => true,
            Content::Bytes { start, size } => {
                let start = address - offset + start;
                let end = size.map(|it| start.saturating_add(it));
                let end =
                    end.or_else(|| Some(self.graph.nodes[self.node_at(address)?].range().end));
                !end.is_some_and(|end| self.is_behind_text(start..end, address))
            }
        };
        match slots.iter().any(|slot| slot.holds(&read) && may_point(slot)) {
            true => Strength::Firm,
            false => Strength::Doubtful,
        }
    }
}
