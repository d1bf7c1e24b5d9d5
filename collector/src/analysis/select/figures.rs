//! The numbers that are reported for any set of blocks, and their error when sampling.

use std::iter::Sum;
use std::ops::AddAssign;

use super::interval::{INTERVAL_FORMULAS, Input};
use crate::trace::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Allocations,
    AllocatedBytes,
    LiveCount,
    LiveBytes,
    /// The share of the peak. `--metric` does not offer it.
    PeakBytes,
}

impl Metric {
    pub const ALL: [Self; 5] = [
        Self::Allocations,
        Self::AllocatedBytes,
        Self::LiveCount,
        Self::LiveBytes,
        Self::PeakBytes,
    ];

    pub fn is_bytes(self) -> bool {
        !matches!(self, Self::Allocations | Self::LiveCount)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// From the start up to the chosen moment.
    pub allocated: Amount,
    /// At the chosen moment.
    pub live: Amount,
    /// At the peak, whichever moment is chosen.
    pub peak: Amount,
    /// How many of `allocated` were freed within a millisecond.
    pub brief: u64,
    /// By metric. This and the next two are zero unless the trace is sampled.
    pub(crate) variances: [f32; 5],
    pub(crate) brief_variance: f32,
    /// One bit for each size class that was seen.
    pub(crate) size_classes: u64,
}

/// A figure with its 95% interval, which has no width if the figure is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub value: u64,
    pub low: u64,
    pub high: u64,
}

impl Estimate {
    pub fn exact(value: u64) -> Self {
        Self { value, low: value, high: value }
    }

    pub fn is_exact(self) -> bool {
        self.low == self.high
    }

    /// The wider side of the interval.
    pub fn margin(self) -> u64 {
        (self.high - self.value).max(self.value - self.low)
    }
}

impl Figures {
    pub fn get(&self, metric: Metric) -> u64 {
        match metric {
            Metric::Allocations => self.allocated.count,
            Metric::AllocatedBytes => self.allocated.bytes,
            Metric::LiveCount => self.live.count,
            Metric::LiveBytes => self.live.bytes,
            Metric::PeakBytes => self.peak.bytes,
        }
    }

    pub fn is_empty(&self) -> bool {
        [self.allocated, self.live, self.peak] == [Amount::ZERO; 3]
    }

    pub fn estimate(&self, metric: Metric, sample_bytes: Option<u64>) -> Estimate {
        self.interval(self.get(metric), self.variance(metric), metric.is_bytes(), sample_bytes)
    }

    pub fn variance(&self, metric: Metric) -> f32 {
        self.variances[metric as usize]
    }

    /// The size classes of the sampled blocks.
    pub fn size_classes(&self) -> impl Iterator<Item = u8> + use<> {
        classes_in(self.size_classes)
    }

    pub fn brief_estimate(&self, sample_bytes: Option<u64>) -> Estimate {
        self.interval(self.brief, self.brief_variance, false, sample_bytes)
    }

    /// For other bytes of the same blocks, such as the most that they ever held.
    pub fn bytes_estimate(&self, bytes: u64, sample_bytes: Option<u64>) -> Estimate {
        let per_byte = |metric| self.variance(metric) / self.get(metric).max(1) as f32;
        let per_byte =
            Metric::ALL.into_iter().filter(|it| it.is_bytes()).map(per_byte).fold(0.0, f32::max);
        self.interval(bytes, bytes as f32 * per_byte, true, sample_bytes)
    }

    fn interval(&self, value: u64, variance: f32, bytes: bool, sample: Option<u64>) -> Estimate {
        let Some(sample_bytes) = sample else { return Estimate::exact(value) };
        let (ends, allocated) = match bytes {
            true => (INTERVAL_FORMULAS.bytes, Metric::AllocatedBytes),
            false => (INTERVAL_FORMULAS.count, Metric::Allocations),
        };
        let input = |name| match name {
            Input::Value => value as f64,
            Input::Variance => variance.into(),
            Input::Allocated => self.get(allocated) as f64,
            Input::AllocatedVariance => self.variance(allocated).into(),
            Input::AllocatedBytes => self.allocated.bytes as f64,
            Input::SizeClasses => self.size_classes.count_ones().into(),
            Input::SampleBytes => sample_bytes as f64,
        };
        let [low, high] = ends.map(|end| end.evaluate(&input) as u64);
        // A float rounds a huge value, and the ends must still enclose it.
        Estimate { value, low: low.min(value), high: high.max(value) }
    }
}

/// The size classes whose bits are set.
pub fn classes_in(bits: u64) -> impl Iterator<Item = u8> {
    (0..u64::BITS as u8).filter(move |class| bits >> class & 1 == 1)
}

impl AddAssign<&Self> for Figures {
    fn add_assign(&mut self, other: &Self) {
        self.allocated += other.allocated;
        self.live += other.live;
        self.peak += other.peak;
        self.brief = self.brief.wrapping_add(other.brief);
        self.variances.iter_mut().zip(other.variances).for_each(|(sum, it)| *sum += it);
        self.brief_variance += other.brief_variance;
        self.size_classes |= other.size_classes;
    }
}

impl<'a> Sum<&'a Self> for Figures {
    fn sum<All: Iterator<Item = &'a Self>>(all: All) -> Self {
        all.fold(Self::default(), |mut sum, figures| {
            sum += figures;
            sum
        })
    }
}
