//! What the resident memory of a process consisted of at one moment.

use serde::{Deserialize, Serialize};

use super::{OriginId, ProcessId, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    pub process: ProcessId,
    /// When it was measured: at a snapshot, or for the last time before an end at which it could
    /// not be. `None` if it was measured at the end of the process, or of the recording.
    pub snapshot: Option<Time>,
    /// Some live blocks were never recorded, and count as free or as mapped.
    pub has_unknown_blocks: bool,
    pub parts: ResidentParts,
    /// The free and resident bytes that each origin's small blocks keep from being given back.
    pub pinned: Vec<(OriginId, u64)>,
    /// The bytes that are not resident, of each origin's large blocks that are mostly so.
    pub untouched: Vec<(OriginId, u64)>,
}

/// In bytes. They add up to the resident size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResidentParts {
    pub heap: u64,
    pub allocator_free: u64,
    pub mapped: u64,
    pub files: u64,
    pub stacks: u64,
    pub profiler: u64,
}

impl ResidentParts {
    pub fn all(&self) -> [u64; 6] {
        [self.heap, self.allocator_free, self.mapped, self.files, self.stacks, self.profiler]
    }

    pub fn total(&self) -> u64 {
        self.all().into_iter().fold(0, u64::saturating_add)
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let [heap, allocator_free, mapped, files, stacks, profiler] =
            std::array::from_fn(|index| self.all()[index].saturating_add(other.all()[index]));
        Self { heap, allocator_free, mapped, files, stacks, profiler }
    }
}
