//! The record of one span of time. Its layout is the file format, as in `records`.

use serde::{Deserialize, Serialize};

use super::columns::{self, Row};
use super::{Amount, OriginId, ProcessId, Span, Time, TypeId, lifetime_class};

/// What happened in one span of time. Buckets come in order and do not overlap; quiet time may
/// have none. Each list is sorted by origin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    pub span: Span,
    #[serde(with = "columns")]
    pub births: Vec<Births>,
    /// Blocks from earlier buckets that died in this one.
    #[serde(with = "columns")]
    pub deaths: Vec<Chunk>,
    /// This bucket's births by [`size_class`](super::size_class).
    #[serde(with = "columns")]
    pub sizes: Vec<ClassCount>,
    /// This bucket's deaths by [`lifetime_class`](super::lifetime_class).
    #[serde(with = "columns")]
    pub lifetimes: Vec<ClassCount>,
    /// Only when sampling.
    pub variances: Vec<Variance>,
    /// The peaks that were raised in this bucket. The last one of a scope in the trace is its peak.
    pub peaks: Vec<Peak>,
    /// Resident bytes near the end of the bucket, for the processes where that changed.
    pub resident: Vec<(ProcessId, u64)>,
    /// Events that were dropped.
    pub lost: Vec<(ProcessId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Births {
    pub origin: OriginId,
    pub born: Amount,
    /// The part of `born` that died in the same bucket.
    pub died: Amount,
}

/// Blocks with the same origin, type and time of birth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub origin: OriginId,
    /// One bucket's span; or several merged, where an origin would have too many chunks at once.
    pub born: Span,
    pub type_id: TypeId,
    pub amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassCount {
    pub origin: OriginId,
    pub class: u8,
    pub count: u64,
}

/// Unbiased estimates of the sampling variance of an origin's `born` in one bucket. They add up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variance {
    pub origin: OriginId,
    pub count: f32,
    pub bytes: f32,
}

/// The instant of the highest live total so far.
///
/// An origin's share is what it has live at the end of the bucket plus its correction, or nothing
/// if its process ended before `time`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    /// `None` for the sum over all processes.
    pub process: Option<ProcessId>,
    pub time: Time,
    pub live: Amount,
    #[serde(with = "columns")]
    pub corrections: Vec<PeakCorrection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeakCorrection {
    pub origin: OriginId,
    pub amount: Amount,
}

impl Bucket {
    /// Passes every process id to `process` and every origin id to `origin`, which may change them.
    pub fn renumber(&mut self, process: impl Fn(&mut ProcessId), origin: impl Fn(&mut OriginId)) {
        let Self { span: _, births, deaths, sizes, lifetimes, variances, peaks, resident, lost } =
            self;
        births.iter_mut().for_each(|it| origin(&mut it.origin));
        deaths.iter_mut().for_each(|it| origin(&mut it.origin));
        sizes.iter_mut().chain(lifetimes).for_each(|it| origin(&mut it.origin));
        variances.iter_mut().for_each(|it| origin(&mut it.origin));
        for peak in peaks {
            peak.process.iter_mut().for_each(&process);
            peak.corrections.iter_mut().for_each(|it| origin(&mut it.origin));
        }
        resident.iter_mut().chain(lost).for_each(|(id, _)| process(id));
    }

    /// The tallies of the blocks that were freed within a millisecond.
    pub fn brief_lifetimes(&self) -> impl Iterator<Item = &ClassCount> {
        let longest = lifetime_class(999_999);
        self.lifetimes.iter().filter(move |tally| usize::from(tally.class) <= longest)
    }
}

impl Row<5> for Births {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 5] {
        let kept = self.born - self.died;
        [self.origin.0.into(), self.born.count, self.born.bytes, kept.count, kept.bytes]
    }

    fn join([origin, count, bytes, kept_count, kept_bytes]: [u64; 5]) -> Self {
        let born = Amount { count, bytes };
        let died = born - Amount { count: kept_count, bytes: kept_bytes };
        Self { origin: OriginId(origin as u32), born, died }
    }
}

impl Row<6> for Chunk {
    const DELTAS: usize = 2;

    fn split(&self) -> [u64; 6] {
        let Self { origin, born, type_id, amount } = *self;
        let width = born.end.0.wrapping_sub(born.start.0);
        [origin.0.into(), born.start.0, width, type_id.0.into(), amount.count, amount.bytes]
    }

    fn join([origin, start, width, type_id, count, bytes]: [u64; 6]) -> Self {
        Self {
            origin: OriginId(origin as u32),
            born: Span { start: Time(start), end: Time(start.wrapping_add(width)) },
            type_id: TypeId(type_id as u32),
            amount: Amount { count, bytes },
        }
    }
}

impl Row<3> for ClassCount {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 3] {
        [self.origin.0.into(), self.class.into(), self.count]
    }

    fn join([origin, class, count]: [u64; 3]) -> Self {
        Self { origin: OriginId(origin as u32), class: class as u8, count }
    }
}

impl Row<3> for PeakCorrection {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 3] {
        [self.origin.0.into(), self.amount.count, self.amount.bytes]
    }

    fn join([origin, count, bytes]: [u64; 3]) -> Self {
        Self { origin: OriginId(origin as u32), amount: Amount { count, bytes } }
    }
}
