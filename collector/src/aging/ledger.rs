//! The clock of the bookkeeping, the open bucket, and the total over all processes.

use super::{Block, Crew, Heap, Schedule};
use crate::trace::coarsen::coarsen;
use crate::trace::{Amount, Bucket, Ending, Peak, ProcessEnd, ProcessId, Record, Span, Time};

/// How many chunks an origin may have among one bucket's deaths.
const DEATH_CHUNKS: usize = 48;
/// Even an idle program gets a bucket this often, so a cut trace shows how long it ran.
const LONGEST_SILENCE: Time = Time::from_millis(500);

/// A live total and its peak.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub live: Amount,
    pub peak: Amount,
    /// When the peak was raised, if that was in the open bucket.
    raised: Option<Time>,
}

impl Gauge {
    #[inline(always)]
    pub fn raise(&mut self, amount: Amount, now: Time) {
        self.live += amount;
        if self.live.bytes > self.peak.bytes {
            (self.peak, self.raised) = (self.live, Some(now));
        }
    }

    pub fn take_peak(&mut self, process: Option<ProcessId>) -> Option<Peak> {
        Some(Peak { process, time: self.raised.take()?, live: self.peak, corrections: Vec::new() })
    }
}

pub struct Ledger {
    now: Time,
    pub(super) gauge: Gauge,
    /// The mean distance between sampled bytes, or 0.
    sample_bytes: u64,
    /// The caller adds resident sizes and lost events.
    pub open: Bucket,
    pub schedule: Schedule,
    pub crew: Crew,
    /// The images that ended in the open bucket.
    ended: Vec<(Heap, ProcessEnd)>,
    /// The end of the last bucket that was written.
    written: Time,
}

impl Ledger {
    pub fn new(schedule: Schedule, sample_bytes: Option<u64>) -> Self {
        Self {
            now: Time(0),
            gauge: Gauge::default(),
            sample_bytes: sample_bytes.unwrap_or(0),
            open: Bucket { span: schedule.bucket_of(Time(0)), ..Bucket::default() },
            schedule,
            crew: Crew::default(),
            ended: Vec::new(),
            written: Time(0),
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.now
    }

    #[inline(always)]
    pub fn open_span(&self) -> Span {
        self.open.span
    }

    /// Moves the clock, never backwards. If it returns false, [`Self::close_bucket`] must come next.
    #[inline(always)]
    pub fn advance(&mut self, time: Time) -> bool {
        // Sampled blocks that shared a time of birth would all be rounded the same way.
        self.now = Time(self.now.0 + u64::from(self.sample_bytes != 0)).max(time);
        self.now < self.open.span.end
    }

    /// Makes the open bucket end with the present, and returns that end.
    pub fn split(&mut self) -> Time {
        self.open.span.end = self.open.span.end.min(Time(self.now.0 + 1));
        self.schedule.split(self.open.span.end);
        self.open.span.end
    }

    pub fn is_sampled(&self) -> bool {
        self.sample_bytes != 0
    }

    /// What a recorded block stands for.
    #[inline(always)]
    pub fn weigh(&self, block: Block) -> Amount {
        if block.size >= self.sample_bytes {
            Amount { count: 1, bytes: block.size }
        } else {
            Amount::of_sample(block.size, block.born, self.sample_bytes)
        }
    }

    /// What a sampled block adds to the variance of the count, rounding included, and of the bytes.
    #[inline(always)]
    pub(super) fn variance(&self, size: u64) -> Option<(f64, f64)> {
        (size < self.sample_bytes).then(|| {
            let chance = Amount::sampling_chance(size, self.sample_bytes);
            let count = (1.0 - chance) / (chance * chance);
            let rounded = chance.recip().fract();
            (count + rounded * (1.0 - rounded), count * (size * size) as f64)
        })
    }

    /// Ends a process image now.
    pub fn end_process(&mut self, mut heap: Heap, ending: Ending) {
        heap.settle(self);
        let live = heap.survivors(self);
        heap.blocks = Default::default();
        self.gauge.live -= heap.live();
        let end = ProcessEnd { process: heap.process, time: self.now, ending, live };
        self.ended.push((heap, end));
        // A peak with the same time would still include it.
        self.now.0 += 1;
    }

    /// Closes the open bucket, and opens the one that holds the present. `heaps` are all images
    /// that have not ended.
    pub fn close_bucket<'a>(&mut self, heaps: impl Iterator<Item = &'a mut Heap>) -> Vec<Record> {
        let mut heaps: Vec<_> = heaps.collect();
        heaps.iter_mut().for_each(|heap| heap.settle(self));
        let next = Bucket { span: self.schedule.bucket_of(self.now), ..Bucket::default() };
        let mut bucket = std::mem::replace(&mut self.open, next);
        let mut overall = self.gauge.take_peak(None);
        let (peak, mut corrections) = (overall.as_ref().map(|peak| peak.live.bytes), Vec::new());
        let mut close = |heap: &mut Heap| heap.close_bucket(&mut bucket, peak, &mut corrections);
        heaps.into_iter().for_each(&mut close);
        self.ended.iter_mut().for_each(|(heap, _)| close(heap));

        // These sorts merge the images' sorted runs.
        corrections.sort_by_key(|share| share.origin);
        bucket.births.sort_by_key(|births| births.origin);
        bucket.sizes.sort_by_key(|tally| tally.origin);
        bucket.lifetimes.sort_by_key(|tally| tally.origin);
        bucket.variances.sort_by_key(|variance| variance.origin);
        bucket.deaths =
            coarsen(bucket.deaths, bucket.span.end, self.schedule.latest_splits(), DEATH_CHUNKS);
        bucket.peaks.extend(overall.take().map(|peak| Peak { corrections, ..peak }));

        let quiet =
            bucket == Bucket { span: bucket.span, ..Bucket::default() } && self.ended.is_empty();
        if quiet && bucket.span.end.0 - self.written.0 < LONGEST_SILENCE.0 {
            return Vec::new();
        }
        self.written = bucket.span.end;
        let ends = (self.ended.drain(..))
            .flat_map(|(heap, end)| [Record::OwnPeaks(heap.own_peaks()), Record::ProcessEnd(end)]);
        std::iter::once(Record::Bucket(Box::new(bucket))).chain(ends).collect()
    }

    /// Closes the last bucket, once all images have ended.
    pub fn finish(mut self) -> Vec<Record> {
        self.close_bucket(std::iter::empty())
    }
}
