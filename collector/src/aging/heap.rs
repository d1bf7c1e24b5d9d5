//! The live blocks of one process image, and its part of the open bucket.

use hashbrown::HashMap;

use super::activity::Activity;
use super::blocks::{Block, Blocks};
use super::coarsen::coarsen;
use super::ledger::{Gauge, Ledger};
use crate::trace::{
    Amount, Bucket, Chunk, OriginId, ProcessId, Share, Span, Time, TypeId, lifetime_class,
    size_class,
};

/// How many chunks an origin may have among the blocks that a process leaves behind.
const SURVIVOR_CHUNKS: usize = 1024;

/// An origin's number within its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(u32);

struct Account {
    origin: OriginId,
    /// Its place in `Heap::active`, or past the end if it has none.
    activity: u32,
}

const IDLE: u32 = u32::MAX;

pub struct Heap {
    pub process: ProcessId,
    pub blocks: Blocks,
    pub(super) gauge: Gauge,
    accounts: Vec<Account>,
    active: Vec<Activity>,
    /// The open bucket's deaths of older blocks.
    deaths: Chunks,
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
            gauge: Gauge::default(),
            accounts: Vec::new(),
            active: Vec::new(),
            deaths: Chunks::default(),
        }
    }

    pub fn open_account(&mut self, origin: OriginId) -> AccountId {
        self.accounts.push(Account { origin, activity: IDLE });
        AccountId(self.accounts.len() as u32 - 1)
    }

    pub fn origin(&self, account: AccountId) -> OriginId {
        self.accounts[account.0 as usize].origin
    }

    /// The place of an account's activity.
    #[inline(always)]
    fn activity(&mut self, account: AccountId) -> usize {
        match self.accounts[account.0 as usize].activity {
            IDLE => self.activate(account),
            place => place as usize,
        }
    }

    #[inline(never)]
    fn activate(&mut self, id: AccountId) -> usize {
        let account = &mut self.accounts[id.0 as usize];
        account.activity = self.active.len() as u32;
        self.active.push(Activity::new(account.origin, id));
        self.active.len() - 1
    }

    /// A block that is still live at the same address was freed unseen, and dies now.
    #[inline(always)]
    pub fn allocate(&mut self, ledger: &mut Ledger, address: u64, size: u64, account: AccountId) {
        let block = Block { size, account, born: ledger.now() };
        if let Some(old) = self.blocks.insert(address, block) {
            self.bury_rarely(ledger, old);
        }
        let amount = ledger.weigh(block);
        let place = self.activity(account);
        let activity = &mut self.active[place];
        activity.change(amount, [self.gauge.peak.bytes, ledger.gauge.peak.bytes]);
        activity.born += amount;
        activity.sizes[size_class(size)] += amount.count;
        if let Some((count, bytes)) = ledger.variance(size) {
            activity.variance = (activity.variance.0 + count, activity.variance.1 + bytes);
        }
        self.gauge.raise(amount, block.born);
        ledger.gauge.raise(amount, block.born);
    }

    /// An unknown block was inherited through `fork`, or not recorded, and counts for nothing.
    #[inline(always)]
    pub fn free(&mut self, ledger: &mut Ledger, address: u64) {
        if let Some(block) = self.blocks.remove(address) {
            self.bury(ledger, block);
        }
    }

    /// Counts the death of a block that has been taken out of `blocks`.
    #[inline(never)]
    pub fn bury_rarely(&mut self, ledger: &mut Ledger, block: Block) {
        self.bury(ledger, block);
    }

    #[inline(always)]
    fn bury(&mut self, ledger: &mut Ledger, block: Block) {
        let amount = ledger.weigh(block);
        let place = self.activity(block.account);
        let activity = &mut self.active[place];
        activity.change(Amount::ZERO - amount, [self.gauge.peak.bytes, ledger.gauge.peak.bytes]);
        activity.lifetimes[lifetime_class(ledger.now().0 - block.born.0)] += amount.count;
        if block.born >= ledger.open_span().start {
            activity.died += amount;
        } else {
            if !holds(activity.last_chunk.0, block.born) {
                let born = ledger.schedule.bucket_of(block.born);
                activity.last_chunk = (born, self.deaths.place(activity.origin, born));
            }
            self.deaths.list[activity.last_chunk.1].amount += amount;
        }
        self.gauge.live -= amount;
        ledger.gauge.live -= amount;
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
        self.blocks.iter().for_each(|(_, block)| {
            let last = &mut last[block.account.0 as usize];
            if !holds(last.0, block.born) {
                let born = ledger.schedule.bucket_of(block.born);
                *last = (born, chunks.place(self.origin(block.account), born));
            }
            chunks.list[last.1].amount += ledger.weigh(block);
        });
        coarsen(chunks.list, ledger.now(), ledger.schedule.latest_splits(), SURVIVOR_CHUNKS)
    }
}
