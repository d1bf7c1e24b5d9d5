//! What lives beside the allocator's blocks, and perhaps at the same addresses: the blocks of the
//! program's pools, and its mappings.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;

use super::{AccountId, Block, Heap, Ledger};
use crate::trace::Amount;

/// A stretch of one mapping.
pub struct Piece {
    range: Range<u64>,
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

    /// Mappings are never sampled.
    pub(super) fn survivors(&self) -> impl Iterator<Item = (Block, Amount)> {
        self.live.values().map(|&block| (block, Amount { count: 1, bytes: block.size }))
    }
}

impl Heap {
    /// A block of a pool that is still live at the same address dies.
    pub fn allocate_pooled(&mut self, ledger: &mut Ledger, address: u64, block: Block) {
        self.place_pooled(ledger, address, block);
        self.bear(ledger, block, None);
    }

    /// Enters a block that has been counted already.
    pub fn place_pooled(&mut self, ledger: &mut Ledger, address: u64, block: Block) {
        if let Some(old) = self.pooled.insert(address, block) {
            self.bury(ledger, old);
        }
    }

    /// A new mapping, which replaces whatever it overlaps. Without an account it is not counted.
    pub fn map(&mut self, ledger: &mut Ledger, range: Range<u64>, account: Option<AccountId>) {
        let replaced = self.mappings.take(range.clone());
        self.unmap(ledger, replaced);
        let Some(account) = account.filter(|_| !range.is_empty()) else { return };
        let block = Block { size: range.end - range.start, account, born: ledger.now() };
        self.mappings.made += 1;
        let mapping = self.mappings.made;
        self.mappings.live.insert(mapping, block);
        self.mappings.pieces.insert(range.start, Piece { range, mapping });
        self.bear(ledger, block, Some(Amount { count: 1, bytes: block.size }));
    }

    /// A mapping loses bytes piece by piece, and counts as one block until the last is gone.
    pub fn unmap(&mut self, ledger: &mut Ledger, pieces: Vec<Piece>) {
        for Piece { range, mapping } in pieces {
            let Some(rest) = self.mappings.live.get_mut(&mapping) else { continue };
            let bytes = range.end - range.start;
            rest.size -= bytes;
            let block = *rest;
            if block.size == 0 {
                self.mappings.live.remove(&mapping);
            }
            self.bury_part(ledger, block, Amount { count: (block.size == 0).into(), bytes });
        }
    }

    /// The pieces stay after all.
    pub fn keep_mapped(&mut self, ledger: &mut Ledger, pieces: Vec<Piece>) {
        for piece in pieces {
            self.map(ledger, piece.range.clone(), None);
            self.mappings.pieces.insert(piece.range.start, piece);
        }
    }
}
