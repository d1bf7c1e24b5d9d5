//! Nothing says which member of a union of C is in use, but the block that it points to may tell.

use super::library::Target;
use super::slots::{Content, Nearby, Slot, choose};
use super::typer::Typer;
use crate::trace::NodeId;

impl Typer<'_> {
    /// The pointer that a word is now, and its target. It leads into the block `to`.
    pub fn choose<'s>(
        &mut self,
        slots: &'s [Slot],
        read: &impl Nearby,
        to: NodeId,
    ) -> Option<(&'s Slot, Target)> {
        choose(slots, read).or_else(|| {
            let union = slots.last().filter(|it| it.content == Content::Union)?;
            let is_start = read(0) == Some(self.graph.nodes[to].address);
            let slot = is_start.then(|| self.fitting_member(slots, to)).flatten().unwrap_or(union);
            Some((slot, slot.target))
        })
    }

    /// The only member whose record has the block's size. Beside a member that may lead to anything,
    /// the block's pointers must bear that out.
    fn fitting_member<'s>(&mut self, slots: &'s [Slot], block: NodeId) -> Option<&'s Slot> {
        let (mut found, mut is_open) = (None, false);
        for slot in slots.iter().filter(|it| it.is_pointer()) {
            match slot.target {
                Target::Object(key) if self.types.get(key).record().is_some() => {
                    if self.fits(block, key) && found.replace((slot, key)).is_some() {
                        return None;
                    }
                }
                _ => is_open = true,
            }
        }
        found.filter(|it| !is_open || self.has_pointers_of(block, it.1)).map(|it| it.0)
    }
}
