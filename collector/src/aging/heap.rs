//! The live blocks of one process image, and its part of the open bucket.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::activity::{Activity, Column, SIZES};
use super::blocks::{Block, Blocks, Place};
use super::coarsen::coarsen;
use super::ledger::{Gauge, Ledger};
use super::regions::Mappings;
use crate::trace::{
    Amount, Bucket, Chunk, OriginId, ProcessId, Share, Span, Time, TypeId, lifetime_class,
    size_class,
};

/// How many chunks an origin may have among the blocks that a process leaves behind.
const SURVIVOR_CHUNKS: usize = 1024;

/// An origin's number within its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(pub u32);

/// How many changes are applied together.
const BATCH: usize = 64;
/// Stands for the account in a [`Change`] that is a free.
const FREED: AccountId = AccountId(u32::MAX);

/// An allocation or a free, at the time `block.born`.
struct Change {
    address: u64,
    block: Block,
    place: Place,
}

/// A birth or a death, ready to be added up.
struct Posting {
    /// Negative for a death.
    amount: Amount,
    born: Time,
    activity: u32,
    column: Column,
    tally: u8,
}

struct Account {
    origin: OriginId,
    /// Its place in `Heap::active`, or past the end if it has none.
    activity: u32,
}

const IDLE: u32 = u32::MAX;

pub struct Heap {
    pub process: ProcessId,
    pub blocks: Blocks,
    /// The blocks that the program has reported, by address.
    pub pooled: BTreeMap<u64, Block>,
    pub mappings: Mappings,
    pub(super) gauge: Gauge,
    accounts: Vec<Account>,
    active: Vec<Activity>,
    /// The open bucket's deaths of older blocks.
    deaths: Chunks,
    queue: Vec<Change>,
    /// Empty between calls, and kept for its memory.
    postings: Vec<Posting>,
}

/// Chunks that are being added up.
#[derive(Default)]
struct Chunks {
    list: Vec<Chunk>,
    places: HashMap<(OriginId, Time), usize>,
}

impl Chunks {
    fn place(&mut self, origin: OriginId, born: Span) -> usize {
        *self.places.entry((origin, born.start)).or_insert_with(|| {
            self.list.push(Chunk { origin, born, type_id: TypeId::UNKNOWN, amount: Amount::ZERO });
            self.list.len() - 1
        })
    }
}

#[inline(always)]
fn holds(span: Span, time: Time) -> bool {
    time.0.wrapping_sub(span.start.0) < span.end.0 - span.start.0
}

impl Heap {
    pub fn new(process: ProcessId) -> Self {
        Self {
            process,
            blocks: Blocks::default(),
            pooled: BTreeMap::new(),
            mappings: Mappings::default(),
            gauge: Gauge::default(),
            accounts: Vec::new(),
            active: Vec::new(),
            deaths: Chunks::default(),
            queue: Vec::new(),
            postings: Vec::new(),
        }
    }

    pub fn open_account(&mut self, origin: OriginId) -> AccountId {
        self.accounts.push(Account { origin, activity: IDLE });
        AccountId(self.accounts.len() as u32 - 1)
    }

    pub fn live(&self) -> Amount {
        self.gauge.live
    }

    pub fn origin(&self, account: AccountId) -> OriginId {
        self.accounts[account.0 as usize].origin
    }

    /// The place of an account's activity.
    #[inline(always)]
    fn activity(&mut self, account: AccountId) -> u32 {
        match self.accounts[account.0 as usize].activity {
            IDLE => self.activate(account),
            place => place,
        }
    }

    #[inline(never)]
    fn activate(&mut self, id: AccountId) -> u32 {
        let account = &mut self.accounts[id.0 as usize];
        account.activity = self.active.len() as u32;
        self.active.push(Activity::new(account.origin, id));
        account.activity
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
        self.queue.push(Change { address, block, place: Place::default() });
        if self.queue.len() == BATCH {
            self.settle(ledger);
        }
    }

    /// Applies what is queued. Call it before anything else reads this heap or changes another.
    ///
    /// Each stage is a loop of its own. The first only reads, so its cache misses overlap, and the
    /// last knows its addresses at once: where speculative store bypass is off, as in many virtual
    /// machines, a load waits until the addresses of all earlier stores are known.
    #[inline(never)]
    pub fn settle(&mut self, ledger: &mut Ledger) {
        let mut queue = std::mem::take(&mut self.queue);
        let mut warmed = 0;
        for change in &mut queue {
            change.place = self.blocks.place(change.address);
            warmed ^= self.blocks.warm(change.place, change.address);
        }
        std::hint::black_box(warmed);

        let mut postings = std::mem::take(&mut self.postings);
        for &Change { address, block, place } in &queue {
            if block.account == FREED {
                if let Some(old) = self.blocks.remove_at(place, address) {
                    postings.push(self.death(ledger, old, block.born));
                }
                continue;
            }
            if let Some(old) = self.blocks.insert_at(place, address, block) {
                postings.push(self.death(ledger, old, block.born));
            }
            postings.push(self.birth(ledger, block));
        }
        self.post(ledger, &postings);
        queue.clear();
        postings.clear();
        (self.queue, self.postings) = (queue, postings);
    }

    /// Counts the death, now, of a block that has been taken out of `blocks`.
    #[inline(never)]
    pub fn bury(&mut self, ledger: &mut Ledger, block: Block) {
        self.settle(ledger);
        let death = self.death(ledger, block, ledger.now());
        self.post(ledger, &[death]);
    }

    /// Counts the birth of a block that is not in `blocks`. It is `exact` if it was not sampled.
    pub(super) fn bear(&mut self, ledger: &mut Ledger, block: Block, exact: Option<Amount>) {
        self.settle(ledger);
        let activity = self.activity(block.account) as usize;
        let variance = self.active[activity].variance;
        let mut birth = self.birth(ledger, block);
        if let Some(amount) = exact {
            (birth.amount, self.active[activity].variance) = (amount, variance);
        }
        self.post(ledger, &[birth]);
    }

    /// Like [`Self::bury`], for just so much of the block.
    pub(super) fn bury_part(&mut self, ledger: &mut Ledger, block: Block, part: Amount) {
        self.settle(ledger);
        let death = self.death(ledger, block, ledger.now());
        self.post(ledger, &[Posting { amount: Amount::ZERO - part, ..death }]);
    }

    #[inline(always)]
    fn birth(&mut self, ledger: &Ledger, block: Block) -> Posting {
        let activity = self.activity(block.account);
        if let Some((count, bytes)) = ledger.variance(block.size) {
            let variance = &mut self.active[activity as usize].variance;
            *variance = (variance.0 + count, variance.1 + bytes);
        }
        Posting {
            amount: ledger.weigh(block),
            born: block.born,
            activity,
            column: Column::Birth,
            tally: (SIZES + size_class(block.size)) as u8,
        }
    }

    #[inline(always)]
    fn death(&mut self, ledger: &Ledger, block: Block, time: Time) -> Posting {
        let is_older = block.born < ledger.open_span().start;
        Posting {
            amount: Amount::ZERO - ledger.weigh(block),
            born: block.born,
            activity: self.activity(block.account),
            column: if is_older { Column::OlderDeath } else { Column::Death },
            tally: lifetime_class(time.0 - block.born.0) as u8,
        }
    }

    #[inline(never)]
    fn post(&mut self, ledger: &mut Ledger, postings: &[Posting]) {
        let (mut own, mut overall) = (self.gauge, ledger.gauge);
        for &Posting { amount, born, activity, column, tally } in postings {
            let activity = &mut self.active[activity as usize];
            activity.change(amount, [own.peak.bytes, overall.peak.bytes]);
            activity.columns[column as usize] += amount;
            activity.tallies[usize::from(tally)] += (amount.count as i64).unsigned_abs();
            activity.used_tallies |= 1 << tally;
            if column == Column::OlderDeath {
                if !holds(activity.last_chunk.0, born) {
                    let born = ledger.schedule.bucket_of(born);
                    activity.last_chunk = (born, self.deaths.place(activity.origin, born));
                }
                self.deaths.list[activity.last_chunk.1].amount -= amount;
            }
            own.raise(amount, born);
            overall.raise(amount, born);
        }
        (self.gauge, ledger.gauge) = (own, overall);
    }

    /// Moves this image's part into `bucket`, and its corrections to the overall peak into `overall`.
    pub(super) fn close_bucket(
        &mut self,
        bucket: &mut Bucket,
        overall_peak: Option<u64>,
        overall: &mut Vec<Share>,
    ) {
        if self.active.is_empty() {
            return;
        }
        let mut order: Vec<_> =
            self.active.iter().map(|activity| (activity.origin, activity)).collect();
        order.sort_unstable_by_key(|&(origin, _)| origin);
        let corrections = |scope: usize, peak: u64| {
            order.iter().filter_map(move |(_, it)| it.correction(scope, peak))
        };
        if let Some(mut peak) = self.gauge.take_peak(Some(self.process)) {
            peak.corrections.extend(corrections(0, peak.live.bytes));
            bucket.peaks.push(peak);
        }
        overall.extend(overall_peak.into_iter().flat_map(|peak| corrections(1, peak)));
        for (_, activity) in order {
            activity.add_to(bucket);
            self.accounts[activity.account.0 as usize].activity = IDLE;
        }
        self.active.clear();
        bucket.deaths.append(&mut self.deaths.list);
        self.deaths.places.clear();
        self.blocks.sweep();
    }

    /// The live blocks, by origin and time of birth.
    pub fn survivors(&self, ledger: &Ledger) -> Vec<Chunk> {
        let mut chunks = Chunks::default();
        let mut last = vec![(Span::default(), 0); self.accounts.len()];
        let blocks =
            self.blocks.iter().map(|(_, block)| block).chain(self.pooled.values().copied());
        let weighed = blocks.map(|block| (block, ledger.weigh(block)));
        weighed.chain(self.mappings.survivors()).for_each(|(block, amount)| {
            let last = &mut last[block.account.0 as usize];
            if !holds(last.0, block.born) {
                let born = ledger.schedule.bucket_of(block.born);
                *last = (born, chunks.place(self.origin(block.account), born));
            }
            chunks.list[last.1].amount += amount;
        });
        coarsen(chunks.list, ledger.now(), ledger.schedule.latest_splits(), SURVIVOR_CHUNKS)
    }
}
