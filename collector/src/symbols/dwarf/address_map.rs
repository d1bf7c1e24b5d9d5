//! Finds the ranges of code that hold an address.

use gimli::Range;

use crate::symbols::bytes::Bytes;

/// Entries can share one list of ranges, so damaged ones could list billions. No table has more.
const RANGE_LIMIT: usize = 4 << 20;

pub fn add_ranges<T: Copy>(
    ranges: &mut Vec<(Range, T)>,
    mut list: gimli::RangeIter<Bytes>,
    value: T,
) {
    while ranges.len() < RANGE_LIMIT
        && let Ok(Some(range)) = list.next()
    {
        ranges.push((range, value));
    }
}

/// Ranges of code, each with a value. They may overlap.
pub struct AddressMap<T> {
    pub ranges: Vec<(Range, T)>,
    /// For each range, the furthest end of it and those before it.
    reach: Vec<u64>,
}

impl<T: Copy> AddressMap<T> {
    pub fn new(mut ranges: Vec<(Range, T)>) -> Self {
        // The linker moves code that it discards to address 0.
        ranges.retain(|(range, _)| 0 < range.begin && range.begin < range.end);
        // Every unit with a copy of an inline function lists it, but the linker kept the first copy.
        ranges.reverse();
        ranges.sort_by_key(|(range, _)| range.begin);
        let reach = ranges.iter().scan(0, |reach, (range, _)| {
            *reach = range.end.max(*reach);
            Some(*reach)
        });
        Self { reach: reach.collect(), ranges }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.ranges[..]) + size_of_val(&self.reach[..])
    }

    /// Those that start nearest to the address come first, and of those the first that was listed.
    pub fn at(&self, address: u64) -> impl Iterator<Item = (Range, T)> {
        let after = self.ranges.partition_point(|(range, _)| range.begin <= address);
        let near = (0..after).rev().take_while(move |&index| self.reach[index] > address);
        near.map(|index| self.ranges[index]).filter(move |(range, _)| address < range.end)
    }
}
