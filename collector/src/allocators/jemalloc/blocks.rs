//! The program's blocks in one extent: those that are not free there, and are in no tcache.

use super::caches::Caches;
use super::calls::Calls;
use super::extents::{Extent, Extents};
use crate::allocators::allocator::{State, Visit};
use crate::process::Memory;
use crate::trace::Node;

pub struct Walker<'a> {
    pub memory: &'a dyn Memory,
    pub extents: &'a Extents,
    pub caches: &'a Caches,
    pub calls: &'a Calls,
    pub nodes: &'a [Node],
    /// That of the latest extent.
    pub bitmap: Vec<u64>,
    /// How many bitmaps disagree with their records.
    pub misfits: usize,
    /// How many of the `nodes` lie in a block that is in use.
    pub matched: usize,
}

impl Walker<'_> {
    pub fn visit(&mut self, extent: &Extent, visit: Visit) {
        let (range, size) = (extent.start..extent.end(), extent.block_size);
        let nodes = Node::starting_in(self.nodes, &range);
        let cached = &self.caches.blocks;
        let cached = &cached[cached.partition_point(|&it| it < range.start)..];
        let cached = &cached[..cached.iter().take_while(|&&it| it < range.end).count()];
        let agrees = extent.read_bitmap(self.memory, &mut self.bitmap);
        self.misfits += usize::from(agrees != Some(true));
        // A slab that is being made has no bitmap yet, and so most often seems to be full.
        let may_be_new = extent.is_slab
            && (extent.free_count == 0 || agrees == Some(false))
            && (nodes.is_empty() && cached.is_empty())
            && self.calls.are_at(extent.record);
        if agrees.is_none() || may_be_new {
            return visit(range, State::Unreadable);
        }
        let bit = |address: u64| {
            let index = (address - range.start) / size;
            (index as usize / 64, 1 << (index % 64))
        };
        for node in nodes {
            let ((word, mask), offset) = (bit(node.address), (node.address - range.start) % size);
            self.matched +=
                usize::from(self.bitmap[word] & mask != 0 && node.size <= size - offset);
        }
        for (word, mask) in cached.iter().map(|&it| bit(it)) {
            self.bitmap[word] &= !mask;
        }
        for (first, mut word) in (0..).step_by(64).zip(self.bitmap.iter().copied()) {
            while word != 0 {
                let start = range.start + (first + u64::from(word.trailing_zeros())) * size;
                visit(start..start + size, State::InUse);
                word &= word - 1;
            }
        }
    }
}
