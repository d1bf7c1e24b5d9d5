//! A range of birth times, and the part of each chunk that lies in it.
//!
//! The range starts and ends between buckets, so births are in it or not. A merged chunk may
//! straddle an end; it is then [apportioned](super::apportion).

use super::apportion::{ApportionPass, Apportioner};
use crate::trace::{Amount, Bucket, BucketEntry, Chunk, OriginId, Span, Time, Trace};

pub struct BirthRange {
    pub span: Span,
    pub apportioner: Apportioner,
}

impl BirthRange {
    pub const ALL: Span = Span { start: Time(0), end: Time(u64::MAX) };

    pub fn new(trace: &Trace, span: Span) -> Self {
        let apportioner = match span {
            Self::ALL => Apportioner::default(),
            _ => Apportioner::new(trace, &[span.start, span.end]),
        };
        Self { span, apportioner }
    }

    /// Whether the births of the bucket with this span are in it.
    pub fn holds(&self, bucket: Span) -> bool {
        (self.span.start..self.span.end).contains(&bucket.start)
    }

    /// Whether a bucket may have births or deaths of blocks that were born in it.
    pub fn concerns(&self, bucket: &BucketEntry) -> bool {
        let overlaps = |born: Span| self.span.start < born.end && born.start < self.span.end;
        self.holds(bucket.span) || bucket.deaths_born.is_some_and(overlaps)
    }

    pub fn pass(&self) -> RangePass<'_> {
        RangePass { range: self, apportioning: self.apportioner.pass() }
    }
}

/// One pass over the buckets, from the first that the range concerns.
pub struct RangePass<'a> {
    range: &'a BirthRange,
    apportioning: ApportionPass<'a>,
}

impl RangePass<'_> {
    /// Calls `visit` with each change that a bucket makes to the live blocks born in the range.
    pub fn changes(&mut self, bucket: &Bucket, mut visit: impl FnMut(OriginId, Amount)) {
        if self.range.holds(bucket.span) {
            for births in bucket.births.iter().filter(|births| births.born != births.died) {
                visit(births.origin, births.born - births.died);
            }
        }
        for chunks in bucket.deaths.chunk_by(|a, b| a.origin == b.origin) {
            visit(chunks[0].origin, Amount::ZERO - chunks.iter().map(|it| self.part(it)).sum());
        }
    }

    /// The blocks of a chunk that were born in the range.
    pub fn part(&mut self, chunk: &Chunk) -> Amount {
        if self.range.span == BirthRange::ALL {
            return chunk.amount;
        }
        let mut part = Amount::ZERO;
        self.apportioning.pieces(chunk, |edges_before, piece| {
            if edges_before == 1 {
                part = piece;
            }
        });
        part
    }
}
