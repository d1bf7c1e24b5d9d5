//! A range of birth times, and the part of each chunk that lies in it.
//!
//! The range starts and ends between buckets, so births are in it or not. A merged chunk may
//! straddle an end; it is then [divided](super::divider).

use super::divider::{Divider, Division};
use crate::trace::{Amount, BucketEntry, Chunk, OriginId, Span, Time, Trace};

pub(super) struct BirthRange {
    pub span: Span,
    divider: Divider,
}

impl BirthRange {
    pub const ALL: Span = Span { start: Time(0), end: Time(u64::MAX) };

    pub fn new(trace: &Trace, span: Span) -> Self {
        let divider = match span {
            Self::ALL => Divider::default(),
            _ => Divider::new(trace, &[span.start, span.end]),
        };
        Self { span, divider }
    }

    /// Whether some of this origin's figures are apportioned, not exact.
    pub fn apportions(&self, origin: OriginId) -> bool {
        self.divider.divides(origin)
    }

    /// Whether the births of the bucket with this span are in it.
    pub fn holds(&self, bucket: Span) -> bool {
        (self.span.start..self.span.end).contains(&bucket.start)
    }

    /// Whether a bucket may have births or deaths of blocks that were born in it.
    pub fn concerns(&self, bucket: &BucketEntry) -> bool {
        self.holds(bucket.span) || bucket.deaths_born.is_some_and(|born| overlaps(self.span, born))
    }

    pub fn pass(&self) -> RangePass<'_> {
        RangePass { range: self, division: self.divider.pass() }
    }
}

/// One pass over the buckets, from the first that the range concerns.
pub(super) struct RangePass<'a> {
    pub range: &'a BirthRange,
    division: Division<'a>,
}

impl RangePass<'_> {
    pub fn part(&mut self, chunk: &Chunk) -> Amount {
        if self.range.span == BirthRange::ALL {
            return chunk.amount;
        }
        let mut part = Amount::ZERO;
        self.division.pieces(chunk, |edges_before, piece| {
            if edges_before == 1 {
                part = piece;
            }
        });
        part
    }
}

fn overlaps(a: Span, b: Span) -> bool {
    a.start < b.end && b.start < a.end
}

/// About `fraction` of the blocks, at their mean size.
pub(super) fn scale(amount: Amount, fraction: f64) -> Amount {
    let count = (amount.count as f64 * fraction).round() as u64;
    let bytes = u128::from(amount.bytes) * u128::from(count) / u128::from(amount.count.max(1));
    Amount { count, bytes: bytes as u64 }
}
