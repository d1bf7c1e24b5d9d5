//! What one origin has done in the open bucket.

use std::hint::select_unpredictable;

use super::AccountId;
use crate::trace::{
    Amount, Births, Bucket, LIFETIME_LIMITS, OriginId, SIZE_CLASSES, Share, Span, Tally, Variance,
};

/// An origin's share of a peak, found without visiting all origins at each new peak: the first
/// change after one notes the value that it is about to change.
#[derive(Clone, Copy)]
struct AtPeak {
    /// Which peak. Its bytes identify it, as each is higher than the last.
    peak: u64,
    growth: Amount,
}

/// The peak bytes of the origin's process, and of all processes.
pub type Peaks = [u64; 2];

#[repr(C)]
pub struct Activity {
    /// Births less deaths.
    growth: Amount,
    at_peak: [AtPeak; 2],
    pub born: Amount,
    /// The part of `born` that has died.
    pub died: Amount,
    /// Of the latest death from an earlier bucket: that bucket, and where its chunk is.
    pub last_chunk: (Span, usize),
    pub lifetimes: [u64; LIFETIME_LIMITS.len()],
    pub sizes: [u64; SIZE_CLASSES],
    /// Of `born.count` and `born.bytes`.
    pub variance: (f64, f64),
    pub origin: OriginId,
    pub account: AccountId,
}

impl Activity {
    pub fn new(origin: OriginId, account: AccountId) -> Self {
        Self {
            growth: Amount::ZERO,
            at_peak: [AtPeak { peak: u64::MAX, growth: Amount::ZERO }; 2],
            born: Amount::ZERO,
            died: Amount::ZERO,
            last_chunk: (Span::default(), 0),
            lifetimes: [0; LIFETIME_LIMITS.len()],
            sizes: [0; SIZE_CLASSES],
            variance: (0.0, 0.0),
            origin,
            account,
        }
    }

    /// `change` wraps for a death.
    #[inline(always)]
    pub fn change(&mut self, change: Amount, peaks: Peaks) {
        for (at_peak, peak) in self.at_peak.iter_mut().zip(peaks) {
            let growth = select_unpredictable(at_peak.peak == peak, at_peak.growth, self.growth);
            *at_peak = AtPeak { peak, growth };
        }
        self.growth += change;
    }

    /// What was live at the latest peak, less what is live now. `scope` indexes [`Peaks`].
    pub fn correction(&self, scope: usize, peak: u64) -> Option<Share> {
        let at_peak = self.at_peak[scope];
        (at_peak.peak == peak && at_peak.growth != self.growth)
            .then(|| Share { origin: self.origin, amount: at_peak.growth - self.growth })
    }

    pub fn add_to(&self, bucket: &mut Bucket) {
        let origin = self.origin;
        if self.born != Amount::ZERO {
            bucket.births.push(Births { origin, born: self.born, died: self.died });
        }
        for (counts, tallies) in
            [(&self.sizes[..], &mut bucket.sizes), (&self.lifetimes, &mut bucket.lifetimes)]
        {
            let used = counts.iter().enumerate().filter(|&(_, &count)| count != 0);
            tallies.extend(used.map(|(class, &count)| Tally { origin, class: class as u8, count }));
        }
        if self.variance.0 != 0.0 {
            let (count, bytes) = (self.variance.0 as f32, self.variance.1 as f32);
            bucket.variances.push(Variance { origin, count, bytes });
        }
    }
}
