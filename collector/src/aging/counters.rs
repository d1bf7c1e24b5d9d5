//! Adds up the births and deaths of one process image, by origin, for the open bucket.

use hashbrown::HashMap;

use super::activity::{Activity, Column, LastChunk, Peaks, SIZES};
use super::block::{Block, Change, CounterId, FREED};
use super::timeline::{Gauge, Timeline};
use crate::trace::{
    Amount, Bucket, Chunk, Highs, OriginId, OriginPeak, OwnPeaks, PeakCorrection, ProcessId, Span,
    ThreadId, Time, TypeId, lifetime_class, size_class,
};

/// A birth or a death, ready to be added up.
struct Delta {
    /// Negative for a death.
    amount: Amount,
    born: Time,
    activity: u32,
    column: Column,
    tally: u8,
}

struct Counter {
    origin: OriginId,
    /// Its place in `Counters::active`, or `IDLE`.
    activity: u32,
    /// Its place in `Counters::threads`.
    thread: u32,
    /// As of the start of the open bucket.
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

impl Chunks {
    #[inline(always)]
    pub fn find(
        &mut self,
        last: &mut LastChunk,
        origin: OriginId,
        born: Time,
        timeline: &Timeline,
    ) -> &mut Amount {
        let Span { start, end } = last.0;
        if born.0.wrapping_sub(start.0) >= end.0 - start.0 {
            let born = timeline.schedule.bucket_of(born);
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
pub struct Counters {
    pub gauge: Gauge,
    /// The highest live total since it was last taken.
    pub recent_peak: Amount,
    /// How many blocks were still live when their address was given out again.
    pub freed_unseen: u64,
    /// All births up to the start of the open bucket.
    born: Amount,
    counters: Vec<Counter>,
    active: Vec<Activity>,
    /// The open bucket's deaths of older blocks.
    deaths: Chunks,
    /// The births and deaths that wait for [`Self::add_up_deltas`].
    deltas: Vec<Delta>,
    threads: Vec<Level>,
    thread_places: HashMap<ThreadId, u32>,
}

impl Counters {
    pub fn add(&mut self, origin: OriginId, thread: ThreadId) -> CounterId {
        let thread = *self.thread_places.entry(thread).or_insert_with(|| {
            self.threads.push(Level::default());
            self.threads.len() as u32 - 1
        });
        self.counters.push(Counter { origin, activity: IDLE, thread, level: Level::default() });
        CounterId(self.counters.len() as u32 - 1)
    }

    pub(super) fn len(&self) -> usize {
        self.counters.len()
    }

    pub fn allocated(&self) -> Amount {
        self.born + self.active.iter().map(|it| it.columns[Column::Birth as usize]).sum()
    }

    pub fn origin(&self, counter: CounterId) -> OriginId {
        self.counters[counter.0 as usize].origin
    }

    /// The place of a counter's activity.
    #[inline(always)]
    fn activity(&mut self, counter: CounterId) -> u32 {
        match self.counters[counter.0 as usize].activity {
            IDLE => self.activate(counter),
            place => place,
        }
    }

    #[inline(never)]
    fn activate(&mut self, id: CounterId) -> u32 {
        let counter = &mut self.counters[id.0 as usize];
        counter.activity = self.active.len() as u32;
        self.active.push(Activity::new(counter.origin, id, counter.thread));
        counter.activity
    }

    /// `old` is the block that the change found at its address.
    #[inline(always)]
    pub fn note(
        &mut self,
        timeline: &Timeline,
        &Change { block, .. }: &Change,
        old: Option<Block>,
    ) {
        if let Some(old) = old {
            self.note_death(timeline, old, timeline.amount_of(old), block.born);
        }
        if block.counter != FREED {
            self.freed_unseen += u64::from(old.is_some());
            self.note_birth(timeline, block, None);
        }
    }

    /// `exact` is the amount of a block that was not subject to sampling.
    #[inline(always)]
    pub fn note_birth(&mut self, timeline: &Timeline, block: Block, exact: Option<Amount>) {
        let activity = self.activity(block.counter);
        if exact.is_none()
            && let Some((count, bytes)) = timeline.variance(block.size)
        {
            let variance = &mut self.active[activity as usize].variance;
            *variance = (variance.0 + count, variance.1 + bytes);
        }
        self.deltas.push(Delta {
            amount: exact.unwrap_or_else(|| timeline.amount_of(block)),
            born: block.born,
            activity,
            column: Column::Birth,
            tally: (SIZES + size_class(block.size)) as u8,
        });
    }

    #[inline(always)]
    pub fn note_death(&mut self, timeline: &Timeline, block: Block, part: Amount, time: Time) {
        let is_older = block.born < timeline.open.span.start;
        let activity = self.activity(block.counter);
        self.deltas.push(Delta {
            amount: Amount::ZERO - part,
            born: block.born,
            activity,
            column: if is_older { Column::OlderDeath } else { Column::Death },
            tally: lifetime_class(time.0 - block.born.0) as u8,
        });
    }

    /// Adds up the deltas. Of the peaks among them, only the highest can last.
    ///
    /// The sums have a loop of their own, which knows its addresses at once: where speculative store
    /// bypass is off, as in many virtual machines, a load waits for those of all earlier stores.
    #[inline(never)]
    pub fn add_up_deltas(&mut self, timeline: &mut Timeline) {
        let mut deltas = std::mem::take(&mut self.deltas);
        let (mut sum, mut highest, mut rising) = (Amount::ZERO, Amount::ZERO, 0);
        for (count, delta) in (1..).zip(&deltas) {
            sum += delta.amount;
            let is_higher = sum.bytes as i64 > highest.bytes as i64;
            (highest, rising) =
                std::hint::select_unpredictable(is_higher, (sum, count), (highest, rising));
        }
        let high = self.gauge.live + highest;
        if high.bytes > self.recent_peak.bytes {
            self.recent_peak = high;
        }
        let (before, after) = deltas.split_at(rising);
        let peaks =
            |own: &Self, timeline: &Timeline| [own.gauge.peak.bytes, timeline.gauge.peak.bytes];
        let old = peaks(self, timeline);
        for gauge in [&mut self.gauge, &mut timeline.gauge] {
            before.last().into_iter().for_each(|last| gauge.raise(highest, last.born));
            gauge.live += sum - highest;
        }
        let new = peaks(self, timeline);
        self.add_up(before, (old[0] == new[0] || old[1] == new[1]).then_some(old), timeline);
        self.add_up(after, Some(new), timeline);
        deltas.clear();
        self.deltas = deltas;
    }

    /// `peaks` are the latest before these deltas, unless all are about to be passed.
    #[inline(always)]
    fn add_up(&mut self, deltas: &[Delta], peaks: Option<Peaks>, timeline: &Timeline) {
        for &Delta { amount, born, activity, column, tally } in deltas {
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
                *self.deaths.find(&mut activity.last_chunk, activity.origin, born, timeline) -=
                    amount;
            }
        }
    }

    /// Adds what has risen clearly above both ends of the open bucket. Call it before that is closed.
    pub fn add_highs(&mut self, process: ProcessId, has_ended: bool, highs: &mut Highs) {
        let (high, excess) = self.gauge.take_high();
        if Highs::is_clear(high, if has_ended { high } else { excess }) {
            highs.processes.push((process, high));
        }
        for activity in &self.active {
            let excess = activity.rise.saturating_sub((activity.growth().bytes as i64).max(0));
            let start = self.counters[activity.counter.0 as usize].level.live;
            if Highs::is_clear(start.wrapping_add(activity.rise) as u64, excess.max(0) as u64) {
                highs.origins.push((activity.origin, excess as u64));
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
        overall: &mut Vec<PeakCorrection>,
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
            let Counter { activity: place, level, .. } =
                &mut self.counters[activity.counter.0 as usize];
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
            |it: &Counter| OriginPeak { origin: it.origin, bytes: it.level.highest as u64 };
        let thread = |(&id, &place): (_, &u32)| (id, self.threads[place as usize].highest as u64);
        let mut threads: Vec<_> = self.thread_places.iter().map(thread).collect();
        threads.sort_unstable();
        OwnPeaks { process, origins: self.counters.iter().map(origin).collect(), threads }
    }
}
