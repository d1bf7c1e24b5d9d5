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

pub const SIZES: usize = LIFETIME_LIMITS.len();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Birth,
    /// Of a block that was born in the open bucket.
    Death,
    OlderDeath,
}

#[repr(C, align(64))]
pub struct Activity {
    /// Births less deaths.
    growth: Amount,
    at_peak: [AtPeak; 2],
    /// The parts of `growth`, by [`Column`].
    pub columns: [Amount; 3],
    /// A bit for each of `tallies` that is not zero.
    pub used_tallies: u64,
    /// Of the latest death from an earlier bucket: that bucket, and where its chunk is.
    pub last_chunk: (Span, usize),
    /// Deaths by lifetime class, and from [`SIZES`] on, births by size class.
    pub tallies: [u64; SIZES + SIZE_CLASSES],
    /// Of the count and the bytes that were born.
    pub variance: (f64, f64),
    pub origin: OriginId,
    pub account: AccountId,
}

impl Activity {
    pub fn new(origin: OriginId, account: AccountId) -> Self {
        Self {
            growth: Amount::ZERO,
            at_peak: [AtPeak { peak: u64::MAX, growth: Amount::ZERO }; 2],
            columns: [Amount::ZERO; 3],
            used_tallies: 0,
            last_chunk: (Span::default(), 0),
            tallies: [0; _],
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
        let [born, died, _] = self.columns;
        if born != Amount::ZERO {
            bucket.births.push(Births { origin, born, died: Amount::ZERO - died });
        }
        let mut used = self.used_tallies;
        while used != 0 {
            let place = used.trailing_zeros() as usize;
            used &= used - 1;
            let (tallies, class) = match place.checked_sub(SIZES) {
                Some(class) => (&mut bucket.sizes, class),
                None => (&mut bucket.lifetimes, place),
            };
            tallies.push(Tally { origin, class: class as u8, count: self.tallies[place] });
        }
        if self.variance.0 != 0.0 {
            let (count, bytes) = (self.variance.0 as f32, self.variance.1 as f32);
            bucket.variances.push(Variance { origin, count, bytes });
        }
    }
}
