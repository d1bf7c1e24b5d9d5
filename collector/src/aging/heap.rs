//! The live blocks of one process image, and its part of the open bucket.
//!
//! Blocks of the program's pools and its mappings may lie at the same addresses as those of
//! `malloc`, so each kind has a table of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use super::block::{Block, Change, CounterId, FREED};
use super::counters::{Chunks, Counters};
use super::mappings::{Mappings, Piece};
use super::shard::BATCH;
use super::table::{Applied, BlockTable};
use super::timeline::Timeline;
use crate::trace::coarsen::coarsen;
use crate::trace::{Amount, Chunk, ProcessId};

/// How many chunks an origin may have among the blocks that a process leaves behind.
const SURVIVOR_CHUNKS: usize = 1024;

#[derive(Default)]
pub struct Heap {
    pub process: ProcessId,
    pub blocks: BlockTable,
    /// The blocks of pools, which the program reports through `heaptrace.h`, by address.
    pub pooled: BTreeMap<u64, Block>,
    pub mappings: Mappings,
    pub counters: Counters,
    queue: Vec<Change>,
}

impl Heap {
    pub fn new(process: ProcessId) -> Self {
        Self { process, ..Self::default() }
    }

    /// The highest live total since the last call.
    pub fn take_recent_peak(&mut self) -> Amount {
        std::mem::replace(&mut self.counters.recent_peak, self.counters.gauge.live)
    }

    pub fn live(&self) -> Amount {
        self.counters.gauge.live
    }

    /// Queues a birth at the timeline's present time. A block that is still live at the same address
    /// was freed unseen, and dies then.
    #[inline(always)]
    pub fn allocate(
        &mut self,
        timeline: &mut Timeline,
        address: u64,
        size: u64,
        counter: CounterId,
    ) {
        let block = Block { size, counter, born: timeline.now() };
        self.queue.push(Change { address, block });
        if self.queue.len() >= timeline.workers.batch {
            self.flush_batch(timeline);
        }
    }

    /// Queues a death. An unknown block was inherited through `fork`, or not recorded, and counts
    /// for nothing.
    #[inline(always)]
    pub fn free(&mut self, timeline: &mut Timeline, address: u64) {
        self.allocate(timeline, address, 0, FREED);
    }

    #[inline(never)]
    fn flush_batch(&mut self, timeline: &mut Timeline) {
        if timeline.workers.batch == BATCH {
            return self.flush(timeline);
        }
        let applied = self.blocks.finish_applying(&timeline.workers);
        let changes =
            std::mem::replace(&mut self.queue, Vec::with_capacity(timeline.workers.batch));
        self.blocks.start_applying(&timeline.workers, changes);
        applied.into_iter().for_each(|applied| self.count_applied(timeline, applied));
    }

    /// Applies what is queued. Call it before anything else reads this heap or changes another.
    #[inline(never)]
    pub fn flush(&mut self, timeline: &mut Timeline) {
        if let Some(applied) = self.blocks.finish_applying(&timeline.workers) {
            self.count_applied(timeline, applied);
        }
        for batch in self.queue.chunks(BATCH) {
            self.blocks.apply(
                batch,
                #[inline(always)]
                |change, old| self.counters.note(timeline, change, old),
            );
            self.counters.add_up_deltas(timeline);
        }
        self.queue.clear();
    }

    #[inline(never)]
    fn count_applied(&mut self, timeline: &mut Timeline, mut applied: Applied) {
        for batch in applied.changes.clone().chunks(BATCH) {
            batch.iter().for_each(|it| self.counters.note(timeline, it, applied.found_by(it)));
            self.counters.add_up_deltas(timeline);
        }
    }

    /// Counts the death, now, of a block that has been taken out of `blocks`.
    #[inline(never)]
    pub fn count_death(&mut self, timeline: &mut Timeline, block: Block) {
        self.count_partial_death(timeline, block, timeline.amount_of(block));
    }

    /// Like [`Self::count_death`], for just so much of the block.
    fn count_partial_death(&mut self, timeline: &mut Timeline, block: Block, part: Amount) {
        self.flush(timeline);
        self.counters.note_death(timeline, block, part, timeline.now());
        self.counters.add_up_deltas(timeline);
    }

    /// Counts the birth of a block that is not in `blocks`. A mapping gives its `exact` amount.
    fn count_birth(&mut self, timeline: &mut Timeline, block: Block, exact: Option<Amount>) {
        self.flush(timeline);
        self.counters.note_birth(timeline, block, exact);
        self.counters.add_up_deltas(timeline);
    }

    /// A block of a pool that is still live at the same address dies.
    pub fn allocate_pooled(&mut self, timeline: &mut Timeline, address: u64, block: Block) {
        self.place_pooled(timeline, address, block);
        self.count_birth(timeline, block, None);
    }

    /// Enters a block of a pool that has been counted already.
    pub fn place_pooled(&mut self, timeline: &mut Timeline, address: u64, block: Block) {
        if let Some(old) = self.pooled.insert(address, block) {
            self.count_death(timeline, old);
        }
    }

    /// A new mapping, which replaces whatever it overlaps. Without a counter it is not counted.
    pub fn map(&mut self, timeline: &mut Timeline, range: Range<u64>, counter: Option<CounterId>) {
        let replaced = self.mappings.take(range.clone());
        self.unmap(timeline, replaced);
        let Some(counter) = counter.filter(|_| !range.is_empty()) else { return };
        let block = Block { size: range.end - range.start, counter, born: timeline.now() };
        self.mappings.add(range, block);
        self.count_birth(timeline, block, Some(Amount { count: 1, bytes: block.size }));
    }

    pub fn unmap(&mut self, timeline: &mut Timeline, pieces: Vec<Piece>) {
        for piece in pieces {
            if let Some((block, part)) = self.mappings.release(piece) {
                self.count_partial_death(timeline, block, part);
            }
        }
    }

    /// Puts back the pieces that a failed `munmap` has left mapped.
    pub fn keep_mapped(&mut self, timeline: &mut Timeline, pieces: Vec<Piece>) {
        for piece in pieces {
            self.map(timeline, piece.range.clone(), None);
            self.mappings.put_back(piece);
        }
    }

    /// The live blocks, by origin and time of birth.
    pub fn survivors(&self, timeline: &Timeline) -> Vec<Chunk> {
        let mut chunks = Chunks::default();
        let mut last = vec![Default::default(); self.counters.len()];
        let blocks =
            self.blocks.iter().map(|(_, block)| block).chain(self.pooled.values().copied());
        let amounts = blocks.map(|block| (block, timeline.amount_of(block)));
        amounts.chain(self.mappings.survivors()).for_each(|(block, amount)| {
            let last = &mut last[block.counter.0 as usize];
            *chunks.find(last, self.counters.origin(block.counter), block.born, timeline) += amount;
        });
        coarsen(chunks.list, timeline.now(), timeline.schedule.latest_splits(), SURVIVOR_CHUNKS)
    }
}
