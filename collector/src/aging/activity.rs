//! What one origin has done in the open bucket.

use super::block::CounterId;
use crate::trace::{
    Amount, Births, Bucket, ClassCount, LIFETIME_LIMITS, OriginId, PeakCorrection, SIZE_CLASSES,
    Span, Variance,
};

/// The peak bytes of the origin's process, and of all processes.
pub type Peaks = [u64; 2];

/// The span and the place of the chunk that an origin used last.
pub type LastChunk = (Span, usize);

/// Where the size classes begin in `Activity::tallies`.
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
    /// The peaks that `at_peak` is about. Its bytes identify a peak, as each is higher than the last.
    peaks: Peaks,
    /// A bit for each of `tallies` that is not zero.
    pub used_tallies: u64,
    /// By [`Column`]. Deaths are negative.
    pub columns: [Amount; 3],
    /// The most by which its live bytes have risen.
    pub rise: i64,
    /// The place of its thread name among the process's.
    pub thread: u32,
    /// The chunk of the latest death of a block from an earlier bucket.
    pub last_chunk: LastChunk,
    /// The growth until each of `peaks`.
    at_peak: [Amount; 2],
    /// Deaths by lifetime class, and from [`SIZES`] on, births by size class.
    pub tallies: [u64; SIZES + SIZE_CLASSES],
    /// The sampling variance of the count and of the bytes that were born.
    pub variance: (f64, f64),
    pub origin: OriginId,
    pub counter: CounterId,
}

impl Activity {
    pub fn new(origin: OriginId, counter: CounterId, thread: u32) -> Self {
        Self {
            rise: 0,
            thread,
            peaks: [u64::MAX; 2],
            at_peak: [Amount::ZERO; 2],
            columns: [Amount::ZERO; 3],
            used_tallies: 0,
            last_chunk: LastChunk::default(),
            tallies: [0; _],
            variance: (0.0, 0.0),
            origin,
            counter,
        }
    }

    /// Births less deaths.
    #[inline(always)]
    pub fn growth(&self) -> Amount {
        self.columns.into_iter().sum()
    }

    /// Comes before a change. An origin's share of a peak is found without visiting all origins at
    /// each new peak: the first change after one notes the value that it is about to change.
    #[inline(always)]
    pub fn prepare(&mut self, peaks: Peaks) {
        for (scope, peak) in peaks.into_iter().enumerate() {
            if self.peaks[scope] != peak {
                (self.peaks[scope], self.at_peak[scope]) = (peak, self.growth());
            }
        }
    }

    /// What was live at the latest peak, less what is live now. `scope` indexes [`Peaks`].
    pub fn correction(&self, scope: usize, peak: u64) -> Option<PeakCorrection> {
        let amount = self.at_peak[scope] - self.growth();
        (self.peaks[scope] == peak && amount != Amount::ZERO)
            .then_some(PeakCorrection { origin: self.origin, amount })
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
            tallies.push(ClassCount { origin, class: class as u8, count: self.tallies[place] });
        }
        if self.variance.0 != 0.0 {
            let (count, bytes) = (self.variance.0 as f32, self.variance.1 as f32);
            bucket.variances.push(Variance { origin, count, bytes });
        }
    }
}
