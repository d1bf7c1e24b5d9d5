//! A set of addresses.

use std::ops::{Deref, Range};

/// They are in order, and no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|it| !it.is_empty()));
        ranges.sort_unstable_by_key(|it| it.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches { last.end.max(next.end) } else { last.end };
            touches
        });
        Self(ranges)
    }
}

impl Deref for Ranges {
    type Target = [Range<u64>];

    fn deref(&self) -> &[Range<u64>] {
        &self.0
    }
}

impl Ranges {
    pub fn add(&mut self, more: impl IntoIterator<Item = Range<u64>>) {
        *self = std::mem::take(&mut self.0).into_iter().chain(more).collect();
    }

    pub fn around(&self, address: u64) -> Option<&Range<u64>> {
        range_at(self, address)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.around(address).is_some()
    }

    /// The parts of `range` that are not in the set, in order.
    pub fn outside(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = &self[self.partition_point(|it| it.end <= range.start)..];
        gaps(range, later.iter().cloned())
    }
}

/// The one of the sorted `ranges` that has `address`.
pub fn range_at(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|it| it.end <= address)).filter(|it| it.start <= address)
}

/// The parts of `range` outside all of `taken`, which are in the order of their addresses.
pub fn gaps(
    Range { mut start, end }: Range<u64>,
    taken: impl Iterator<Item = Range<u64>>,
) -> impl Iterator<Item = Range<u64>> {
    let taken = taken.take_while(move |it| it.start < end).chain(std::iter::once(end..end));
    taken.filter_map(move |taken| {
        let gap = start..taken.start;
        start = start.max(taken.end);
        (!gap.is_empty()).then_some(gap)
    })
}
