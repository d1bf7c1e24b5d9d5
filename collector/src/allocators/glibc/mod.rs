//! Reads glibc's private structures: those of `malloc`, and those of threads.
//!
//! A stripped libc has no symbols for them, so they are found by their shape, and checked against the
//! totals that `malloc` keeps. A process may be stopped in the middle of a call, or be corrupt: what
//! makes no sense is reported as such, never trusted.
//!
//! | Module | Finds |
//! |---|---|
//! | `arenas`, `totals` | Where the heaps lie and what they must add up to, before the memory is copied |
//! | `heaps` | The chunks in them |
//! | `caches` | Those of them that are free, though marked as in use |
//! | `mapped` | The chunks that have a mapping to themselves |
//! | `threads` | The stacks of threads, also of ended ones |
//!
//! ```text
//! chunk:  size of the chunk before, if that is free | size and flags | the block ...
//! ```

mod arenas;
mod caches;
mod headers;
mod heaps;
mod mapped;
mod totals;

use std::ops::Range;

pub use arenas::{Arenas, SMALLEST_HEAP_LIMIT, heap_length};
pub use headers::areas;
pub use heaps::Malloc;
pub use mapped::{is_mapped, mapped_chunks, mapped_length};

use crate::process::maps::Mapping;

/// From a chunk to its block.
pub const HEADER: u64 = 16;
const SMALLEST_CHUNK: u64 = 32;
/// Every size of a page is a multiple of this.
const PAGE: u64 = 4096;

// The flags in a chunk's size.
const PREVIOUS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 7;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// From its header to that of the next.
    pub range: Range<u64>,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    InUse,
    /// It has a mapping to itself.
    Mapped,
    Free,
    /// No chunk, but what the program has taken with `sbrk` between two parts of the main heap.
    Foreign,
    /// No chunk, but a stretch in which the walk lost its way.
    Unreadable,
}

impl Chunk {
    /// The bytes that the program may use.
    pub fn block(&self) -> Range<u64> {
        match self.state {
            State::InUse => self.range.start + HEADER..self.range.end + 8,
            State::Mapped => self.range.start + HEADER..self.range.end,
            State::Free | State::Foreign | State::Unreadable => self.range.clone(),
        }
    }
}

/// Whether `malloc` may have got this memory from the kernel.
fn may_be_mallocs(mapping: &Mapping) -> bool {
    let has_huge_pages = mapping.name.starts_with("/anon_hugepage");
    !mapping.shared && (mapping.is_anonymous() || has_huge_pages || mapping.name == "[heap]")
}
