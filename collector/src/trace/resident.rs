//! What the resident memory of a process, or of a tree of processes, consisted of at one moment.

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

/// All processes at one moment, if there were several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeResident {
    /// That of a snapshot, or one at which they used more than before. `None` at the end of the recording.
    pub time: Option<Time>,
    pub members: Vec<Member>,
    /// The bytes of each origin's blocks on pages that a fork has a copy of, once for each copy.
    pub copied: Vec<(OriginId, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// The member itself if it `is_process`, else its nearest ancestor that is in the trace.
    pub process: ProcessId,
    pub is_process: bool,
    pub is_fork: bool,
    /// Its resident bytes, each page divided by the number of processes that have it. `None` if it
    /// was closed to us.
    pub pss: Option<u64>,
    /// The resident bytes of the recorded blocks that it has from its ancestors.
    pub inherited: u64,
    /// At a snapshot or the end, for a member that has no [`Resident`].
    pub parts: Option<ResidentParts>,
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

    /// Moves the bytes of inherited blocks into the heap, from where unknown blocks count.
    #[must_use]
    pub fn with_inherited(mut self, mut bytes: u64) -> Self {
        for part in [&mut self.allocator_free, &mut self.mapped] {
            let moved = bytes.min(*part);
            (*part, bytes, self.heap) =
                (*part - moved, bytes - moved, self.heap.saturating_add(moved));
        }
        self
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let [heap, allocator_free, mapped, files, stacks, profiler] =
            std::array::from_fn(|index| self.all()[index].saturating_add(other.all()[index]));
        Self { heap, allocator_free, mapped, files, stacks, profiler }
    }
}
