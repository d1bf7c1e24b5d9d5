//! The chunk, which is a block with its header.
//!
//! ```text
//! size of the chunk before, if that is free | size and flags | the block ...
//! ```

use std::ops::Range;

use crate::allocators::allocator::State;
use crate::process::maps::Mapping;

/// From a chunk to its block.
pub const HEADER: u64 = 16;
pub const SMALLEST_CHUNK: u64 = 32;
/// Every size of a page is a multiple of this.
pub const PAGE: u64 = 4096;

// The flags in a chunk's size.
pub const PREVIOUS_IN_USE: u64 = 1;
pub const IS_MAPPED: u64 = 2;
pub const FLAGS: u64 = 7;

pub struct Chunk {
    /// From its header to that of the next.
    pub range: Range<u64>,
    pub state: State,
}

impl Chunk {
    /// The bytes that the program may use. In a heap, they include the next header's first word.
    pub fn block(&self) -> Range<u64> {
        match self.state {
            State::InUse => self.range.start + HEADER..self.range.end + 8,
            State::Mapped => self.range.start + HEADER..self.range.end,
            State::Free | State::Foreign | State::Unreadable => self.range.clone(),
        }
    }
}

/// Whether `malloc` may have got this memory from the kernel.
pub fn may_hold_chunks(mapping: &Mapping) -> bool {
    let has_huge_pages = mapping.name.starts_with("/anon_hugepage");
    !mapping.shared && (mapping.is_anonymous() || has_huge_pages || mapping.name == "[heap]")
}
