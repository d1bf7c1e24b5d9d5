//! A slab, and what the pointers into one say.

use hashbrown::HashMap;

use crate::graph::scan::Draft;
use crate::process::Memory;
use crate::trace::{Edge, NodeId};

pub struct Slab {
    /// Where the second slot begins. The first has what lies before that, such as a header.
    pub second: u64,
    pub stride: u64,
}

impl Slab {
    pub fn slot(&self, offset: u64) -> usize {
        ((offset + self.stride - self.second) / self.stride) as usize
    }
}

pub type Slabs = HashMap<NodeId, Slab>;

/// The offset in its block at which a pointer lands. `start` is the address of its root or block.
pub fn landing(draft: &Draft, start: u64, edge: &Edge) -> Option<u64> {
    let (word, block) = (
        draft.copy.memory.word(start.checked_add(edge.offset.into())?)?,
        draft.graph.nodes[edge.to],
    );
    word.checked_sub(block.address).filter(|&it| it < block.size)
}
