//! What all processes share: the time of the latest event, the open bucket and the live total.

use super::block::Block;
use super::schedule::Schedule;
use super::shard_workers::ShardWorkers;
use crate::trace::{Amount, Bucket, Peak, ProcessId, Time};

/// A live total and its peak.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub live: Amount,
    pub peak: Amount,
    /// When the peak was raised, if that was in the open bucket.
    raised: Option<Time>,
    /// The live bytes at the start of the open bucket, and the most since.
    opening: u64,
    high: u64,
}

impl Gauge {
    #[inline(always)]
    pub fn raise(&mut self, amount: Amount, now: Time) {
        self.live += amount;
        self.high = self.high.max(self.live.bytes);
        if self.live.bytes > self.peak.bytes {
            (self.peak, self.raised) = (self.live, Some(now));
        }
    }

    /// The highest live bytes of the open bucket, and their excess over those at both of its ends.
    pub fn take_high(&mut self) -> (u64, u64) {
        let (opening, high, end) = (self.opening, self.high, self.live.bytes);
        (self.opening, self.high) = (end, end);
        (high, high.saturating_sub(opening.max(end)))
    }

    pub fn take_peak(&mut self, process: Option<ProcessId>) -> Option<Peak> {
        Some(Peak { process, time: self.raised.take()?, live: self.peak, corrections: Vec::new() })
    }
}

pub struct Timeline {
    pub(super) now: Time,
    pub(super) gauge: Gauge,
    /// The mean distance between sampled bytes, or 0.
    sample_bytes: u64,
    /// The caller adds resident sizes and lost events.
    pub open: Bucket,
    pub schedule: Schedule,
    pub workers: ShardWorkers,
}

impl Timeline {
    pub fn new(schedule: Schedule, sample_bytes: Option<u64>) -> Self {
        Self {
            now: Time(0),
            gauge: Gauge::default(),
            sample_bytes: sample_bytes.unwrap_or(0),
            open: Bucket { span: schedule.bucket_of(Time(0)), ..Bucket::default() },
            schedule,
            workers: ShardWorkers::for_cores(1),
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.now
    }

    /// Moves the clock, never backwards. If it returns false, the open bucket must be closed next.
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
    pub fn amount_of(&self, block: Block) -> Amount {
        Amount::of_block(block.size, block.born, self.sample_bytes)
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
}
