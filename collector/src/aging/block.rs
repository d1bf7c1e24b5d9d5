//! A live block, and a change to the table of live blocks.

use std::ops::Range;

use crate::trace::Time;

/// The counter of one origin, numbered within its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CounterId(pub u32);

/// Stands for the counter in a [`Change`] that is a free.
pub const FREED: CounterId = CounterId(u32::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub size: u64,
    pub counter: CounterId,
    pub born: Time,
}

/// One block, or all the blocks of a page that they nearly fill.
pub struct Extent {
    pub range: Range<u64>,
    pub bytes: u64,
    /// `None` for several blocks.
    pub block: Option<Block>,
}

impl Extent {
    pub(super) fn of(address: u64, block: Block) -> Self {
        let range = address..address.saturating_add(block.size);
        Self { range, bytes: block.size, block: Some(block) }
    }
}

/// An allocation or a free, at the time `block.born`.
#[derive(Clone, Copy)]
pub struct Change {
    pub address: u64,
    pub block: Block,
}
