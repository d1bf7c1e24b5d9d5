//! Carries types along the pointers in the blocks that have one, and names those pointers.

use anyhow::Result;

use super::library::Target;
use super::slots::choose;
use super::typer::{InUse, Run, Typer, near};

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

    /// Names one of a block's edges, and types the block that it leads to.
    fn follow(&mut self, run: &Run, index: usize) -> Option<()> {
        let (edge, address) =
            (self.graph.edges.of(run.node)[index], self.graph.nodes[run.node].address);
        let mut offset =
            u64::from(edge.offset).checked_sub(run.start).filter(|_| edge.offset < u32::MAX)?;
        let mut is_in_use = true;
        if !matches!(run.in_use, InUse::One) {
            let stride = self.types.get(run.key).size;
            let element = offset.checked_div(stride).filter(|&it| it < run.count)?;
            offset %= stride;
            is_in_use = match run.in_use {
                InUse::Ring { first, length } => (element + run.count - first) % run.count < length,
                _ => {
                    let control = address + run.start + run.count * stride;
                    let byte = self.copy.memory.bytes(control + run.count - 1 - element, 1);
                    byte.is_some_and(|it| it[0] < 0x80)
                }
            };
        }
        let read = near(self.copy, address + u64::from(edge.offset));
        let slots = self.slots.at(self.types, run.key, offset);
        let (slot, target) = choose(&slots, &read)?;
        let in_array = matches!(run.in_use, InUse::Ring { .. });
        let known = &slot.fields[usize::from(in_array)];
        let field = known.get().unwrap_or_else(|| self.field(&slot.label(in_array)));
        known.set(Some(field));
        let named = &mut self.graph.edges.of_mut(run.node)[index];
        (named.field, named.weak) = (field, target == Target::Weak);
        is_in_use.then(|| self.assign(edge.to, target, &read))
    }
}
