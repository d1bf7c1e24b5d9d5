//! The page map has a table for each 512 MiB of addresses, with the descriptor of each slice's page.

use std::ops::Range;

use itertools::Itertools;

use crate::allocators::mimalloc::search::{OS_PAGE, SLICE, Search};

const ENTRIES: u64 = 1 << 13;
const TABLE: u64 = ENTRIES * 8;
const COVERED: u64 = ENTRIES * SLICE;
/// That of the list of tables, for 57 bits of an address.
const LARGEST_SIZE: u64 = 4 << 30;

pub struct PageMap {
    /// Its own memory.
    pub ranges: Vec<Range<u64>>,
    /// The first of each page, in order.
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub slice: u64,
    pub descriptor: u64,
}

impl PageMap {
    /// The list of tables is known by its first, which lies just after it. In 3.7 the list has a
    /// header, which starts with the size of both.
    pub fn at(search: &Search, address: u64) -> Option<Self> {
        let words: [u64; 16] = search.memory.fields(address)?;
        let (header, size) = match words[0].checked_sub(address) {
            Some(size) => (0, Some(size).filter(|it| it.is_power_of_two())?),
            None => (words.iter().position(|&it| it == address + words[0])? as u64, words[0]),
        };
        (size.is_multiple_of(OS_PAGE) && (OS_PAGE..=LARGEST_SIZE).contains(&size)).then_some(())?;
        let own = search.mapped(address, size)?;
        let mut map = Self { ranges: vec![own], entries: Vec::new() };
        // The first table is only there for null pointers.
        let numbers = search
            .heap_mappings()
            .flat_map(|it| it.range.start / COVERED..it.range.end.div_ceil(COVERED));
        let numbers = numbers.dedup().filter(|it| (1..size / 8 - header).contains(it));
        for number in numbers.take_while(|_| (search.go_on)()) {
            let table = search.field(address, 8 * (header + number)).unwrap_or(0);
            map.add(search, table, number * COVERED);
        }
        map.entries = map.entries.into_iter().unique_by(|it| it.descriptor).collect();
        Some(map)
    }

    fn add(&mut self, search: &Search, table: u64, first: u64) -> Option<()> {
        let range = search.mapped(table, TABLE).filter(|_| table.is_multiple_of(OS_PAGE))?;
        let descriptors: Vec<u64> = search.memory.array(table, ENTRIES as usize)?;
        let entries =
            (first..).step_by(SLICE as usize).zip(descriptors).dedup_by(|a, b| a.1 == b.1);
        self.entries.extend(
            entries.filter(|it| it.1 != 0).map(|(slice, descriptor)| Entry { slice, descriptor }),
        );
        self.ranges.push(range);
        Some(())
    }
}
