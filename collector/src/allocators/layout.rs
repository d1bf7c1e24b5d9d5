//! What a heap graph knows of the allocators' memory outside its blocks.

use std::ops::Range;

use super::ranges::Ranges;
use crate::trace::{BlindSpot, Hides};

#[derive(Default)]
pub struct HeapLayout {
    /// The allocators' heaps and variables. Outside the blocks, what they hold is stale.
    pub ranges: Ranges,
    /// Those of them in which no walk has told how far each block goes.
    pub unwalked: Ranges,
    /// Memory that may be free, or else a block that is not recorded, or the program's.
    pub unsure: Ranges,
    /// If an allocator has mappings that nothing tells from the program's: the ones that are known
    /// not to be its own. All other anonymous memory is then unsure.
    pub only_others: Option<Ranges>,
    /// A heap that has blocks from before an attach could not be walked.
    pub lacks_older_blocks: bool,
    /// There are no recorded blocks, so all are older ones.
    pub(super) has_only_older: bool,
    pub blind_spots: Vec<BlindSpot>,
}

impl HeapLayout {
    /// `cause` is why a heap could not be walked. Its unrecorded blocks "are" or "may be" missing.
    pub(super) fn lacks_walk(&mut self, cause: &str, are: &str) {
        let which = if self.has_only_older { "" } else { " that the recording did not see" };
        let text = format!(
            "{cause}: blocks{which} {are} missing, and free memory can't be told from used"
        );
        self.blind_spots.push(BlindSpot { text, hides: Hides::Pointers });
    }

    /// Adds memory that is an allocator's, but that no walk has covered. It is free only if
    /// `has_no_other_blocks` than the recorded ones.
    pub(super) fn add_unwalked(&mut self, ranges: Vec<Range<u64>>, has_no_other_blocks: bool) {
        if has_no_other_blocks {
            self.ranges.add(ranges.clone());
            self.unwalked.add(ranges);
        } else {
            self.unsure.add(ranges);
        }
    }
}
