//! The live mappings of one process. Unlike a block, a mapping can be freed piece by piece.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;

use super::block::Block;
use crate::trace::Amount;

/// A stretch of one mapping.
pub struct Piece {
    pub(super) range: Range<u64>,
    mapping: u64,
}

#[derive(Default)]
pub struct Mappings {
    /// By their first address.
    pieces: BTreeMap<u64, Piece>,
    /// By their number, each with the size that is left of it.
    live: HashMap<u64, Block>,
    made: u64,
}

impl Mappings {
    /// Takes these addresses out of the table. They are live until they are given to `Heap::unmap`.
    pub fn take(&mut self, range: Range<u64>) -> Vec<Piece> {
        let mut taken = Vec::new();
        while !range.is_empty()
            && let Some((&start, last)) = self.pieces.range(..range.end).next_back()
            && last.range.end > range.start
        {
            let (end, mapping) = (last.range.end, last.mapping);
            self.pieces.remove(&start);
            for rest in [start..range.start, range.end..end].into_iter().filter(|it| !it.is_empty())
            {
                self.pieces.insert(rest.start, Piece { range: rest, mapping });
            }
            taken.push(Piece { range: start.max(range.start)..end.min(range.end), mapping });
        }
        taken
    }

    pub(super) fn add(&mut self, range: Range<u64>, block: Block) {
        self.made += 1;
        self.live.insert(self.made, block);
        self.put_back(Piece { range, mapping: self.made });
    }

    pub(super) fn put_back(&mut self, piece: Piece) {
        self.pieces.insert(piece.range.start, piece);
    }

    /// Returns the piece's mapping and what dies of it. It counts as one block until all is gone.
    pub(super) fn release(&mut self, Piece { range, mapping }: Piece) -> Option<(Block, Amount)> {
        let (rest, bytes) = (self.live.get_mut(&mapping)?, range.end - range.start);
        rest.size -= bytes;
        let block = *rest;
        if block.size == 0 {
            self.live.remove(&mapping);
        }
        Some((block, Amount { count: (block.size == 0).into(), bytes }))
    }

    /// Mappings are never sampled.
    pub(super) fn survivors(&self) -> impl Iterator<Item = (Block, Amount)> {
        self.live.values().map(|&block| (block, Amount { count: 1, bytes: block.size }))
    }
}
