//! The live blocks of one process, by address.
//!
//! They start in one [`Shard`]. Once [`ShardWorkers`] help, each worker has a shard, and a hash of
//! the address tells which. Changes at one address meet in one shard, so they stay in order.

use std::sync::Arc;

use super::block::{Block, Change, Extent};
use super::shard::{Shard, shard_of};
use super::shard_workers::ShardWorkers;

pub struct BlockTable {
    /// Empty while the workers have them.
    shards: Vec<Shard>,
    /// What the workers are applying.
    in_flight: Option<Arc<Vec<Change>>>,
}

/// Changes that the workers have applied, and the block that each found, shard by shard.
pub(super) struct Applied {
    pub changes: Arc<Vec<Change>>,
    found: Vec<std::vec::IntoIter<Option<Block>>>,
}

impl Applied {
    /// Must be called for each change in turn.
    #[inline(always)]
    pub fn found_by(&mut self, change: &Change) -> Option<Block> {
        let shard = shard_of(change.address, self.found.len());
        self.found[shard].next().flatten()
    }
}

impl Default for BlockTable {
    fn default() -> Self {
        Self { shards: vec![Shard::default()], in_flight: None }
    }
}

impl BlockTable {
    fn shard(&mut self, address: u64) -> &mut Shard {
        let index = shard_of(address, self.shards.len());
        &mut self.shards[index]
    }

    /// Returns the block that was at this address, if any.
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        self.shard(address).insert(address, block)
    }

    pub fn get(&mut self, address: u64) -> Option<Block> {
        self.remove(address).inspect(|&block| _ = self.insert(address, block))
    }

    pub fn remove(&mut self, address: u64) -> Option<Block> {
        self.shard(address).remove(address)
    }

    /// Like [`Shard::apply`].
    #[inline(always)]
    pub(super) fn apply(
        &mut self,
        mut changes: &[Change],
        mut done: impl FnMut(&Change, Option<Block>),
    ) {
        let count = self.shards.len();
        while let Some(first) = changes.first() {
            let index = shard_of(first.address, count);
            let run = match count {
                1 => changes.len(),
                _ => changes.iter().take_while(|it| shard_of(it.address, count) == index).count(),
            };
            self.shards[index].apply(&changes[..run], &mut done);
            changes = &changes[run..];
        }
    }

    /// Has the workers apply `changes`. Nothing else may come before [`Self::finish_applying`].
    pub(super) fn start_applying(&mut self, workers: &ShardWorkers, changes: Vec<Change>) {
        let mut shards = std::mem::take(&mut self.shards);
        if shards.len() != workers.len() {
            shards = shards.remove(0).divide(workers.len());
        }
        workers.start(shards, self.in_flight.insert(Arc::new(changes)));
    }

    /// Waits for the workers, if they are at work.
    #[inline(always)]
    pub(super) fn finish_applying(&mut self, workers: &ShardWorkers) -> Option<Applied> {
        let changes = self.in_flight.take()?;
        let found;
        (self.shards, found) = workers.finish().map(|(shard, it)| (shard, it.into_iter())).unzip();
        Some(Applied { changes, found })
    }

    /// Gives back the memory of regions without blocks.
    pub fn sweep(&mut self) {
        self.shards.iter_mut().for_each(Shard::sweep);
    }

    /// Visits all blocks in the order of their addresses. `None` if `go_on` stops the visit.
    pub fn each_extent(
        &self,
        go_on: impl Fn() -> bool,
        mut visit: impl FnMut(Extent),
    ) -> Option<()> {
        let mut odd: Vec<_> = self.shards.iter().flat_map(Shard::odd).collect();
        odd.sort_unstable_by_key(|it| it.0);
        let mut odd = odd.into_iter().map(|(at, block)| Extent::of(at, block)).peekable();
        let mut regions: Vec<_> = self.shards.iter().flat_map(Shard::regions).collect();
        regions.sort_unstable_by_key(|region| region.start);
        for region in regions {
            go_on().then_some(())?;
            region.each_extent(|extent| {
                while let Some(earlier) = odd.next_if(|it| it.range.start < extent.range.start) {
                    visit(earlier);
                }
                visit(extent);
            });
        }
        odd.for_each(visit);
        Some(())
    }

    /// Every block and its address, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Block)> {
        let paged = self.shards.iter().flat_map(Shard::regions).flat_map(|it| it.blocks());
        paged.chain(self.shards.iter().flat_map(Shard::odd))
    }
}
