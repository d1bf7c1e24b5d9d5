//! What the collector needs to know of an allocator. To add one, implement [`Allocator`] and list it
//! in `detect::others`. A process may have several at once.

use std::ops::Range;

use super::host::Host;
use crate::process::maps::Mapping;
use crate::process::{Area, Memory, Modules, Thread};
use crate::trace::Node;

pub trait Allocator: Sync {
    fn name(&self) -> &'static str;

    /// What shows that a module has it inside.
    fn signs(&self) -> Signs {
        Signs::default()
    }

    /// The ends of the names that it will ask its [`Host`] for.
    fn wanted_symbols(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether `symbol` is its own name for a function that allocates or frees. Unlike `malloc`
    /// and the other standard names, such a name may lead past the hooks.
    fn is_entry_point(&self, symbol: &str) -> bool;

    /// Marks the areas that it owns, and cuts those that it shares. `None` if that was called off.
    fn mark_areas(&self, areas: Areas, _: &RunningProcess, _: &Host) -> Option<Areas> {
        Some(areas)
    }

    /// A quick guess at whether the walk of its heap will need a copy of all of this mapping.
    fn may_be_heap(&self, _: &Mapping) -> bool {
        false
    }

    /// Finds its heap in a stopped process, before that is copied. `None` if we can't walk it.
    fn find_heap(&self, _: &StoppedProcess, _: &Host) -> Option<Box<dyn Heap>> {
        None
    }
}

/// Any one of them is enough.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// The ends of symbols that it has, under any prefix.
    pub symbols: &'static [&'static str],
    /// Text that is still in its file after stripping.
    pub message: &'static str,
}

/// Where one allocator keeps its blocks in one process.
pub trait Heap: Send {
    /// Whether the walk may need these `bytes`, which lie at `address`, though they hold no pointer.
    fn needs(&self, mapping: &Mapping, address: u64, bytes: &[u8]) -> bool;

    /// Visits the blocks in use. It may skip a recorded block that has a mapping to itself.
    fn walk(&self, process: &StoppedProcess, recorded: &RecordedBlocks, visit: Visit) -> Walk;

    /// The size that the walk reports for a block that was requested with this size.
    fn usable_size(&self, requested: u64) -> u64;

    /// How far before a block the allocator's own pointers to it point.
    fn header_size(&self) -> u64;
}

/// Gets the bytes of a block that the program may use, or a stretch of the heap that is no block.
pub type Visit<'a> = &'a mut dyn FnMut(Range<u64>, State);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    InUse,
    /// In use, with a mapping to itself.
    Mapped,
    /// Never visited.
    Free,
    /// No block, but what the program has taken with `sbrk` between two parts of a heap.
    Foreign,
    /// No block, but a stretch in which the headers make no sense.
    Unreadable,
}

pub struct RunningProcess<'a> {
    pub memory: &'a dyn Memory,
    /// The recording does not know all live blocks, so large ones must be found by their headers.
    pub has_unknown_blocks: bool,
    /// To be asked every so often.
    pub go_on: &'a dyn Fn() -> bool,
}

/// A process at one instant. `mappings` are in the order of their addresses.
pub struct StoppedProcess<'a> {
    pub memory: &'a dyn Memory,
    /// How many bytes `memory` has in all. It bounds a search in a damaged heap. Before the copy
    /// is made, it is the size of the mappings that may hold pointers.
    pub memory_size: u64,
    pub mappings: &'a [Mapping],
    pub modules: &'a Modules,
    pub threads: &'a [Thread],
}

/// The live blocks that the recording knows. They guide a walk past damage, and check it.
pub struct RecordedBlocks<'a> {
    /// In the order of their addresses.
    pub nodes: &'a [Node],
    /// The program has no other blocks.
    pub are_all: bool,
    /// The walk is the only source for the blocks that are older than the recording.
    pub wants_older: bool,
    /// The program is known to have called `malloc`, so there must be a heap.
    pub expects_heap: bool,
}

pub struct Walk {
    /// The allocator's heaps and variables. Outside its blocks, what they hold is stale.
    pub ranges: Vec<Range<u64>>,
    /// How many of the recorded blocks are this allocator's.
    pub recorded_count: usize,
    /// Why the walk can't be trusted. It completes "the heap could not be walked, as ...".
    pub flaw: Option<&'static str>,
}

/// In the order of their addresses.
pub type Areas = Vec<OwnedArea>;

/// A mapping or a part of one, and whose it is.
pub struct OwnedArea {
    pub area: Area,
    pub owner: Owner,
    /// An allocator here gives memory back only from the end, so free pages before a block stay
    /// resident. Other allocators give free pages back wherever they lie.
    pub shrinks_at_end: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Allocator,
    Program,
    File,
    Stack,
    Profiler,
}
