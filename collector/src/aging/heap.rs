//! The live blocks of one process image, and its part of the open bucket.

use std::collections::BTreeMap;

use super::accounts::{AccountId, Accounts, Chunks, LastChunk};
use super::blocks::{Applied, Block, Blocks};
use super::ledger::Ledger;
use super::regions::Mappings;
use super::shard::{BATCH, Change, FREED};
use crate::trace::coarsen::coarsen;
use crate::trace::{Amount, Bucket, Chunk, OriginId, OwnPeaks, ProcessId, Share, ThreadId};

/// How many chunks an origin may have among the blocks that a process leaves behind.
const SURVIVOR_CHUNKS: usize = 1024;

pub struct Heap {
    pub process: ProcessId,
    pub blocks: Blocks,
    /// The blocks that the program has reported, by address.
    pub pooled: BTreeMap<u64, Block>,
    pub mappings: Mappings,
    accounts: Accounts,
    queue: Vec<Change>,
}

impl Heap {
    pub fn new(process: ProcessId) -> Self {
        Self {
            process,
            blocks: Blocks::default(),
            pooled: BTreeMap::new(),
            mappings: Mappings::default(),
            accounts: Accounts::default(),
            queue: Vec::new(),
        }
    }

    pub fn open_account(&mut self, origin: OriginId, thread: ThreadId) -> AccountId {
        self.accounts.open(origin, thread)
    }

    pub fn allocated(&self) -> Amount {
        self.accounts.allocated()
    }

    pub fn freed_unseen(&self) -> u64 {
        self.accounts.freed_unseen
    }

    /// The highest live total since the last call.
    pub fn take_recent_peak(&mut self) -> Amount {
        std::mem::replace(&mut self.accounts.recent_peak, self.accounts.gauge.live)
    }

    pub(super) fn own_peaks(&self) -> OwnPeaks {
        self.accounts.own_peaks(self.process)
    }

    pub fn live(&self) -> Amount {
        self.accounts.gauge.live
    }

    pub fn origin(&self, account: AccountId) -> OriginId {
        self.accounts.origin(account)
    }

    /// Queues a birth at the ledger's present time. A block that is still live at the same address
    /// was freed unseen, and dies then.
    #[inline(always)]
    pub fn allocate(&mut self, ledger: &mut Ledger, address: u64, size: u64, account: AccountId) {
        self.enqueue(ledger, address, size, account);
    }

    /// Queues a death. An unknown block was inherited through `fork`, or not recorded, and counts
    /// for nothing.
    #[inline(always)]
    pub fn free(&mut self, ledger: &mut Ledger, address: u64) {
        self.enqueue(ledger, address, 0, FREED);
    }

    #[inline(always)]
    fn enqueue(&mut self, ledger: &mut Ledger, address: u64, size: u64, account: AccountId) {
        let block = Block { size, account, born: ledger.now() };
        self.queue.push(Change { address, block });
        if self.queue.len() >= ledger.crew.batch {
            self.pass_on(ledger);
        }
    }

    #[inline(never)]
    fn pass_on(&mut self, ledger: &mut Ledger) {
        if ledger.crew.batch == BATCH {
            return self.settle(ledger);
        }
        let applied = self.blocks.take_back(&ledger.crew);
        let changes = std::mem::replace(&mut self.queue, Vec::with_capacity(ledger.crew.batch));
        self.blocks.lend(&ledger.crew, changes);
        applied.into_iter().for_each(|applied| self.post_applied(ledger, applied));
    }

    /// Applies what is queued. Call it before anything else reads this heap or changes another.
    #[inline(never)]
    pub fn settle(&mut self, ledger: &mut Ledger) {
        if let Some(applied) = self.blocks.take_back(&ledger.crew) {
            self.post_applied(ledger, applied);
        }
        for batch in self.queue.chunks(BATCH) {
            self.blocks.apply(
                batch,
                #[inline(always)]
                |change, old| self.accounts.note(ledger, change, old),
            );
            self.accounts.post(ledger);
        }
        self.queue.clear();
    }

    #[inline(never)]
    fn post_applied(&mut self, ledger: &mut Ledger, mut applied: Applied) {
        for batch in applied.changes().chunks(BATCH) {
            batch.iter().for_each(|it| self.accounts.note(ledger, it, applied.found_by(it)));
            self.accounts.post(ledger);
        }
    }

    /// Counts the death, now, of a block that has been taken out of `blocks`.
    #[inline(never)]
    pub fn bury(&mut self, ledger: &mut Ledger, block: Block) {
        self.bury_part(ledger, block, ledger.weigh(block));
    }

    /// Like [`Self::bury`], for just so much of the block.
    pub(super) fn bury_part(&mut self, ledger: &mut Ledger, block: Block, part: Amount) {
        self.settle(ledger);
        self.accounts.note_death(ledger, block, part, ledger.now());
        self.accounts.post(ledger);
    }

    /// Counts the birth of a block that is not in `blocks`. It is `exact` if it was not sampled.
    pub(super) fn bear(&mut self, ledger: &mut Ledger, block: Block, exact: Option<Amount>) {
        self.settle(ledger);
        self.accounts.note_birth(ledger, block, exact);
        self.accounts.post(ledger);
    }

    /// See [`Accounts::close_bucket`].
    pub(super) fn close_bucket(
        &mut self,
        bucket: &mut Bucket,
        overall_peak: Option<u64>,
        overall: &mut Vec<Share>,
    ) {
        if self.accounts.close_bucket(self.process, bucket, overall_peak, overall) {
            self.blocks.sweep();
        }
    }

    /// The live blocks, by origin and time of birth.
    pub fn survivors(&self, ledger: &Ledger) -> Vec<Chunk> {
        let mut chunks = Chunks::default();
        let mut last = vec![LastChunk::default(); self.accounts.len()];
        let blocks =
            self.blocks.iter().map(|(_, block)| block).chain(self.pooled.values().copied());
        let weighed = blocks.map(|block| (block, ledger.weigh(block)));
        weighed.chain(self.mappings.survivors()).for_each(|(block, amount)| {
            let last = &mut last[block.account.0 as usize];
            *chunks.find(last, self.origin(block.account), block.born, ledger) += amount;
        });
        coarsen(chunks.list, ledger.now(), ledger.schedule.latest_splits(), SURVIVOR_CHUNKS)
    }
}
