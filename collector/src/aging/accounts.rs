//! Adds up the births and deaths of one process image, by origin, for the open bucket.

use hashbrown::HashMap;

use super::Block;
use super::activity::{Activity, Column, Peaks, SIZES};
use super::ledger::{Gauge, Ledger};
use super::shard::{Change, FREED};
use crate::trace::{
    Amount, Bucket, Chunk, OriginId, OriginPeak, OwnPeaks, ProcessId, Share, Span, ThreadId, Time,
    TypeId, lifetime_class, size_class,
};

/// An origin's number within its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(pub u32);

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
    /// Its place in `Accounts::active`, or `IDLE`.
    activity: u32,
    /// Its place in `Accounts::threads`.
    thread: u32,
    /// Up to the start of the open bucket.
    level: Level,
}

/// Live bytes, and the most that they have been.
#[derive(Clone, Copy, Default)]
struct Level {
    live: i64,
    highest: i64,
}

const IDLE: u32 = u32::MAX;

/// Chunks that are being added up.
#[derive(Default)]
pub struct Chunks {
    pub list: Vec<Chunk>,
    places: HashMap<(OriginId, Time), usize>,
}

/// The span and the place of the chunk that an origin used last.
pub type LastChunk = (Span, usize);

impl Chunks {
    #[inline(always)]
    pub fn find(
        &mut self,
        last: &mut LastChunk,
        origin: OriginId,
        born: Time,
        ledger: &Ledger,
    ) -> &mut Amount {
        let Span { start, end } = last.0;
        if born.0.wrapping_sub(start.0) >= end.0 - start.0 {
            let born = ledger.schedule.bucket_of(born);
            *last = (born, self.place(origin, born));
        }
        &mut self.list[last.1].amount
    }

    fn place(&mut self, origin: OriginId, born: Span) -> usize {
        *self.places.entry((origin, born.start)).or_insert_with(|| {
            self.list.push(Chunk { origin, born, type_id: TypeId::UNKNOWN, amount: Amount::ZERO });
            self.list.len() - 1
        })
    }
}

#[derive(Default)]
pub struct Accounts {
    pub gauge: Gauge,
    /// The highest live total since it was last taken.
    pub recent_peak: Amount,
    /// How many blocks were still live when their address was given out again.
    pub freed_unseen: u64,
    /// All births up to the start of the open bucket.
    born: Amount,
    accounts: Vec<Account>,
    active: Vec<Activity>,
    /// The open bucket's deaths of older blocks.
    deaths: Chunks,
    /// What has been noted, until [`Self::post`].
    postings: Vec<Posting>,
    threads: Vec<Level>,
    thread_places: HashMap<ThreadId, u32>,
}

impl Accounts {
    pub fn open(&mut self, origin: OriginId, thread: ThreadId) -> AccountId {
        let thread = *self.thread_places.entry(thread).or_insert_with(|| {
            self.threads.push(Level::default());
            self.threads.len() as u32 - 1
        });
        self.accounts.push(Account { origin, activity: IDLE, thread, level: Level::default() });
        AccountId(self.accounts.len() as u32 - 1)
    }

    pub fn len(&self) -> usize {
        self.accounts.len()
    }

    pub fn allocated(&self) -> Amount {
        self.born + self.active.iter().map(|it| it.columns[Column::Birth as usize]).sum()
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
        self.active.push(Activity::new(account.origin, id, account.thread));
        account.activity
    }

    /// `old` is the block that the change found at its address.
    #[inline(always)]
    pub fn note(&mut self, ledger: &Ledger, &Change { block, .. }: &Change, old: Option<Block>) {
        if let Some(old) = old {
            self.note_death(ledger, old, ledger.weigh(old), block.born);
        }
        if block.account != FREED {
            self.freed_unseen += u64::from(old.is_some());
            self.note_birth(ledger, block, None);
        }
    }

    /// It is `exact` if it was not sampled.
    #[inline(always)]
    pub fn note_birth(&mut self, ledger: &Ledger, block: Block, exact: Option<Amount>) {
        let activity = self.activity(block.account);
        if exact.is_none()
            && let Some((count, bytes)) = ledger.variance(block.size)
        {
            let variance = &mut self.active[activity as usize].variance;
            *variance = (variance.0 + count, variance.1 + bytes);
        }
        self.postings.push(Posting {
            amount: exact.unwrap_or_else(|| ledger.weigh(block)),
            born: block.born,
            activity,
            column: Column::Birth,
            tally: (SIZES + size_class(block.size)) as u8,
        });
    }

    #[inline(always)]
    pub fn note_death(&mut self, ledger: &Ledger, block: Block, part: Amount, time: Time) {
        let is_older = block.born < ledger.open_span().start;
        let activity = self.activity(block.account);
        self.postings.push(Posting {
            amount: Amount::ZERO - part,
            born: block.born,
            activity,
            column: if is_older { Column::OlderDeath } else { Column::Death },
            tally: lifetime_class(time.0 - block.born.0) as u8,
        });
    }

    /// Adds up what has been noted. Of the peaks among it, only the highest can last.
    ///
    /// The sums have a loop of their own, which knows its addresses at once: where speculative store
    /// bypass is off, as in many virtual machines, a load waits for those of all earlier stores.
    #[inline(never)]
    pub fn post(&mut self, ledger: &mut Ledger) {
        let mut postings = std::mem::take(&mut self.postings);
        let (mut sum, mut highest, mut rising) = (Amount::ZERO, Amount::ZERO, 0);
        for (count, posting) in (1..).zip(&postings) {
            sum += posting.amount;
            let is_higher = sum.bytes as i64 > highest.bytes as i64;
            (highest, rising) =
                std::hint::select_unpredictable(is_higher, (sum, count), (highest, rising));
        }
        let high = self.gauge.live + highest;
        if high.bytes > self.recent_peak.bytes {
            self.recent_peak = high;
        }
        let (before, after) = postings.split_at(rising);
        let peaks = |own: &Self, ledger: &Ledger| [own.gauge.peak.bytes, ledger.gauge.peak.bytes];
        let old = peaks(self, ledger);
        for gauge in [&mut self.gauge, &mut ledger.gauge] {
            before.last().into_iter().for_each(|last| gauge.raise(highest, last.born));
            gauge.live += sum - highest;
        }
        let new = peaks(self, ledger);
        self.add_up(before, (old[0] == new[0] || old[1] == new[1]).then_some(old), ledger);
        self.add_up(after, Some(new), ledger);
        postings.clear();
        self.postings = postings;
    }

    /// `peaks` are the latest before these postings, unless all are about to be passed.
    #[inline(always)]
    fn add_up(&mut self, postings: &[Posting], peaks: Option<Peaks>, ledger: &Ledger) {
        for &Posting { amount, born, activity, column, tally } in postings {
            let activity = &mut self.active[activity as usize];
            peaks.into_iter().for_each(|peaks| activity.prepare(peaks));
            activity.columns[column as usize] += amount;
            activity.rise = activity.rise.max(activity.growth().bytes as i64);
            let thread = &mut self.threads[activity.thread as usize];
            thread.live = thread.live.wrapping_add(amount.bytes as i64);
            thread.highest = thread.highest.max(thread.live);
            activity.tallies[usize::from(tally)] += (amount.count as i64).unsigned_abs();
            activity.used_tallies |= 1 << tally;
            if column == Column::OlderDeath {
                *self.deaths.find(&mut activity.last_chunk, activity.origin, born, ledger) -=
                    amount;
            }
        }
    }

    /// Moves this image's part into `bucket`, and its corrections to the overall peak into `overall`.
    /// Returns whether it had any.
    pub fn close_bucket(
        &mut self,
        process: ProcessId,
        bucket: &mut Bucket,
        overall_peak: Option<u64>,
        overall: &mut Vec<Share>,
    ) -> bool {
        if self.active.is_empty() {
            return false;
        }
        let mut order: Vec<_> =
            self.active.iter().map(|activity| (activity.origin, activity)).collect();
        order.sort_unstable_by_key(|&(origin, _)| origin);
        let corrections = |scope: usize, peak: u64| {
            order.iter().filter_map(move |(_, it)| it.correction(scope, peak))
        };
        if let Some(mut peak) = self.gauge.take_peak(Some(process)) {
            peak.corrections.extend(corrections(0, peak.live.bytes));
            bucket.peaks.push(peak);
        }
        overall.extend(overall_peak.into_iter().flat_map(|peak| corrections(1, peak)));
        for (_, activity) in order {
            activity.add_to(bucket);
            self.born += activity.columns[Column::Birth as usize];
            let Account { activity: place, level, .. } =
                &mut self.accounts[activity.account.0 as usize];
            level.highest = level.highest.max(level.live.wrapping_add(activity.rise));
            level.live = level.live.wrapping_add(activity.growth().bytes as i64);
            *place = IDLE;
        }
        self.active.clear();
        bucket.deaths.append(&mut self.deaths.list);
        self.deaths.places.clear();
        true
    }

    /// Call it once the last bucket is closed.
    pub fn own_peaks(&self, process: ProcessId) -> OwnPeaks {
        let origin =
            |it: &Account| OriginPeak { origin: it.origin, bytes: it.level.highest as u64 };
        let thread = |(&id, &place): (_, &u32)| (id, self.threads[place as usize].highest as u64);
        let mut threads: Vec<_> = self.thread_places.iter().map(thread).collect();
        threads.sort_unstable();
        OwnPeaks { process, origins: self.accounts.iter().map(origin).collect(), threads }
    }
}
