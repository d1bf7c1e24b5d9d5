//! A range of birth times, and the part of each chunk that lies in it.
//!
//! The range starts and ends between buckets, so births are in it or not. A merged chunk may
//! straddle an end; it is then divided as its origin's births were.

use hashbrown::HashMap;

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
            _ => Divider::new(trace, |born| cuts(span, born)),
        };
        Self { span, divider }
    }

    /// Whether some of this origin's figures are apportioned, not exact.
    pub fn apportions(&self, origin: OriginId) -> bool {
        self.divider.survivors.contains_key(&origin)
    }

    /// Whether the births of the bucket with this span are in it.
    pub fn holds(&self, bucket: Span) -> bool {
        (self.span.start..self.span.end).contains(&bucket.start)
    }

    /// Whether a bucket may have births or deaths of blocks that were born in it.
    pub fn concerns(&self, bucket: &BucketEntry) -> bool {
        self.holds(bucket.span) || bucket.deaths_born.is_some_and(|born| overlaps(self.span, born))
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

fn overlaps(a: Span, b: Span) -> bool {
    a.start < b.end && b.start < a.end
}

fn cuts(range: Span, born: Span) -> bool {
    [range.start, range.end].iter().any(|&edge| born.start < edge && edge < born.end)
}

/// Divides merged chunks.
#[derive(Default)]
pub(super) struct Divider {
    /// For each origin with a chunk to divide: the starts of the buckets that those chunks cover,
    /// each with the number of blocks so far that outlived their bucket.
    survivors: HashMap<OriginId, Vec<(Time, f64)>>,
}

impl Divider {
    /// For the chunks whose time of birth `is_cut`. A span that covers a cut one is cut too.
    pub fn new(trace: &Trace, is_cut: impl Fn(Span) -> bool) -> Self {
        let mut covered: HashMap<OriginId, Span> = HashMap::new();
        let may_be_cut = trace.buckets_where(|it| it.deaths_born.is_some_and(&is_cut));
        for (_, bucket) in trace.read_buckets(may_be_cut) {
            for chunk in bucket.deaths.iter().filter(|chunk| is_cut(chunk.born)) {
                let span = covered.entry(chunk.origin).or_insert(chunk.born);
                *span = span.union(chunk.born);
            }
        }
        let Some(all) = covered.values().copied().reduce(Span::union) else {
            return Self::default();
        };
        let mut survivors: HashMap<_, _> = covered.keys().map(|&id| (id, Vec::new())).collect();
        for (_, bucket) in trace.read_buckets(trace.buckets_where(|it| overlaps(all, it.span))) {
            let is_covered =
                |origin| covered.get(origin).is_some_and(|&it| overlaps(it, bucket.span));
            for births in bucket.births.iter().filter(|it| is_covered(&it.origin)) {
                let sums: &mut Vec<(Time, f64)> = survivors.entry(births.origin).or_default();
                let before = sums.last().map_or(0.0, |&(_, sum)| sum);
                let kept = (births.born - births.died).count;
                sums.push((bucket.span.start, before + kept as f64));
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
