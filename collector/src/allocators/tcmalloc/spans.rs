//! Spans, and the page map: a root among the variables, and leaves with a span for each page.
//!
//! Only a span's first and last entries are sure to be right. The others may be left from earlier
//! spans.

use std::ops::Range;

use super::variables::Variables;
use crate::allocators::allocator::StoppedProcess;
use crate::process::Memory;

pub const SPAN_BYTES: u64 = 48;
const ADDRESS_BITS: u32 = 48;
/// A build chooses its page size.
const PAGE_SHIFTS: Range<u32> = 12..19;
/// That is room for a terabyte of heap.
const MOST_LEAVES: usize = 512;

pub struct Span {
    pub pages: Range<u64>,
    /// Its first free block.
    pub objects: u64,
    /// How many of its blocks are not on its own list.
    pub given_out: u64,
    pub class: usize,
    pub is_free: bool,
}

impl Span {
    pub fn at(memory: &dyn Memory, address: u64) -> Option<Self> {
        let [start, length, _next, _previous, objects, bits] = memory.fields(address)?;
        Some(Self {
            pages: start..start.checked_add(length).filter(|&end| end >> ADDRESS_BITS == 0)?,
            objects,
            given_out: bits & 0xffff,
            class: usize::from((bits >> 16) as u8),
            is_free: bits >> 24 & 3 != 0,
        })
    }
}

pub struct PageMap {
    pub page_shift: u32,
    /// Neighbouring pages that have the same entry, and that entry. In the order of the pages.
    pub runs: Vec<(Range<u64>, u64)>,
    pub root: Range<u64>,
    pub leaves: Vec<Range<u64>>,
}

impl PageMap {
    /// The span at `address` has a free block.
    pub fn find(process: &StoppedProcess, variables: &Variables, address: u64) -> Option<Self> {
        let (memory, span) = (process.memory, Span::at(process.memory, address)?);
        let page_shift =
            PAGE_SHIFTS.into_iter().find(|it| span.pages.contains(&(span.objects >> it)))?;
        let page_bits = ADDRESS_BITS - page_shift;
        let leaf_bits = page_bits.div_ceil(2);
        let (leaf_length, root_length) = (1u64 << leaf_bits, 1u64 << (page_bits - leaf_bits));
        let entry = 8 * (span.pages.start % leaf_length);
        let mut candidates = variables.pointers(process, 8 * leaf_length);
        let (slot, _) = candidates.find(|it| memory.word(it.1 + entry) == Some(address))?;
        let root = slot.checked_sub(8 * (span.pages.start >> leaf_bits))?;
        let (_, slots) = variables.places().find(|it| it.0 == root)?;

        let mut map = Self {
            page_shift,
            runs: Vec::new(),
            root: root..root + 8 * root_length,
            leaves: Vec::new(),
        };
        for (index, &leaf) in
            (0u64..).zip(slots.get(..root_length as usize)?).filter(|it| *it.1 != 0)
        {
            (map.leaves.len() < MOST_LEAVES).then_some(())?;
            let entries = memory.array::<u64>(leaf, leaf_length as usize)?;
            map.leaves.push(leaf..leaf + 8 * leaf_length);
            let mut page = index << leaf_bits;
            for run in entries.chunk_by(|a, b| a == b) {
                let pages = page..page + run.len() as u64;
                page = pages.end;
                map.runs.extend((run[0] != 0).then_some((pages, run[0])));
            }
        }
        Some(map)
    }

    /// All spans in order, each after the address of its structure.
    pub fn spans<'a>(&'a self, memory: &'a dyn Memory) -> impl Iterator<Item = (u64, Span)> {
        let mut end = 0;
        self.runs.iter().filter_map(move |(pages, address)| {
            let span = Span::at(memory, *address)?;
            let Range { start, end: next } = span.pages;
            (pages.contains(&start) && (end..next).contains(&start)).then(|| end = next)?;
            Some((*address, span))
        })
    }
}
