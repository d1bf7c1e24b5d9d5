//! A range of birth times, and the part of each chunk that lies in it.
//!
//! The range starts and ends between buckets, so births are in it or not. A merged chunk may
//! straddle an end; it is then divided as its origin's births were.

use hashbrown::HashMap;

use crate::trace::{Amount, Bucket, Chunk, OriginId, Span, Time, Trace};

pub(super) struct BirthRange {
    pub span: Span,
    divider: Divider,
}

impl BirthRange {
    pub const ALL: Span = Span { start: Time(0), end: Time(u64::MAX) };

    pub fn new(trace: &Trace, span: Span) -> Self {
        let divider = match span {
            Self::ALL => Divider::default(),
            _ => Divider::new(trace, |born| cuts(span, born)),
        };
        Self { span, divider }
    }

    /// Whether some of this origin's figures are apportioned, not exact.
    pub fn apportions(&self, origin: OriginId) -> bool {
        self.divider.survivors.contains_key(&origin)
    }

    pub fn holds(&self, bucket: &Bucket) -> bool {
        (self.span.start..self.span.end).contains(&bucket.span.start)
    }

    pub fn part(&self, chunk: &Chunk) -> Amount {
        if !cuts(self.span, chunk.born) {
            let inside = (self.span.start..self.span.end).contains(&chunk.born.start);
            return if inside { chunk.amount } else { Amount::ZERO };
        }
        let up_to = self.divider.born_before(chunk);
        up_to(self.span.end) - up_to(self.span.start)
    }
}

fn cuts(range: Span, born: Span) -> bool {
    [range.start, range.end].iter().any(|&edge| born.start < edge && edge < born.end)
}

/// Divides merged chunks.
#[derive(Default)]
pub(super) struct Divider {
    /// For each origin with a chunk to divide: bucket starts, each with the number of blocks so far
    /// that outlived their bucket.
    survivors: HashMap<OriginId, Vec<(Time, f64)>>,
}

impl Divider {
    /// For the chunks whose time of birth `is_cut`.
    pub fn new(trace: &Trace, is_cut: impl Fn(Span) -> bool) -> Self {
        let mut survivors: HashMap<_, Vec<_>> = HashMap::new();
        for chunk in trace.buckets.iter().flat_map(|bucket| &bucket.deaths) {
            if is_cut(chunk.born) {
                survivors.entry(chunk.origin).or_default();
            }
        }
        for bucket in &trace.buckets {
            for births in &bucket.births {
                if let Some(sums) = survivors.get_mut(&births.origin) {
                    let before = sums.last().map_or(0.0, |&(_, sum)| sum);
                    let kept = (births.born - births.died).count;
                    sums.push((bucket.span.start, before + kept as f64));
                }
            }
        }
        Self { survivors }
    }

    /// The part of a chunk that was born before any given time.
    pub fn born_before(&self, chunk: &Chunk) -> impl Fn(Time) -> Amount {
        let sums = self.survivors.get(&chunk.origin).map_or(&[][..], Vec::as_slice);
        let before = |time: Time| {
            let time = time.clamp(chunk.born.start, chunk.born.end);
            sums[..sums.partition_point(|&(start, _)| start < time)].last().map_or(0.0, |it| it.1)
        };
        let (first, last) = (before(chunk.born.start), before(chunk.born.end));
        move |time| scale(chunk.amount, (before(time) - first) / (last - first).max(1.0))
    }
}

/// About `fraction` of the blocks, at their mean size.
pub(super) fn scale(amount: Amount, fraction: f64) -> Amount {
    let count = (amount.count as f64 * fraction).round() as u64;
    let bytes = u128::from(amount.bytes) * u128::from(count) / u128::from(amount.count.max(1));
    Amount { count, bytes: bytes as u64 }
}
