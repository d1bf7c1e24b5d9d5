//! A segment starts with a header, and then a descriptor for each of its slices. That of a page's first
//! slice describes the page. No list has all segments, so each place where one can start is tried.

use std::ops::Range;

use hashbrown::HashMap;

use crate::allocators::mimalloc::page::{Fields, Page, PageFields};
use crate::allocators::mimalloc::search::{SLICE, Search};
use crate::allocators::mimalloc::survey::Survey;

/// The size and the alignment of a segment. One for a single huge block has any size.
pub const SEGMENT: u64 = 32 << 20;
const SLICES: u64 = SEGMENT / SLICE;
/// Where a header has its count of used pages, which the cookie follows, and its count of slices: up
/// to 2.1.7, and since.
const HEADERS: [(u64, u64); 2] = [(208, 224), (216, 248)];
/// A larger mapping is reserved for something else, such as a sanitizer.
const LARGEST_MAPPING: u64 = 4 << 40;
/// Up to 2.1.2, this stands for any larger size of a block.
const HUGE_BLOCK: u64 = 2 << 30;

/// By the cookie of their main heap.
pub type Segments = HashMap<u64, Vec<Segment>>;

pub struct Segment {
    pub range: Range<u64>,
    /// How many pages it has.
    pub used: u64,
    descriptors: u64,
    /// The numbers of the descriptors that can be a page's.
    entries: Range<u64>,
}

pub struct Layout {
    size: u64,
    fields: PageFields,
    /// Where the first block lies in a page, by the size of its blocks. From 2.1.4, the descriptor says.
    first_block: Option<fn(u64) -> u64>,
    pub padding: u64,
}

const OLD: PageFields = PageFields {
    capacity: 10,
    free: 16,
    used: 24,
    local_free: 32,
    keys: None,
    thread_free: 40,
    heap: 48,
};
const OLD_WITH_KEYS: PageFields = PageFields { keys: Some(40), thread_free: 56, heap: 64, ..OLD };
const NEW: PageFields = PageFields { local_free: 24, used: 32, thread_free: 56, heap: 64, ..OLD };
const NEW_WITH_KEYS: PageFields = PageFields { keys: Some(56), thread_free: 72, heap: 80, ..NEW };

pub static LAYOUTS: [Layout; 6] = [
    Layout { size: 80, fields: OLD, first_block: Some(first_block_in_2_0), padding: 0 },
    Layout { size: 96, fields: OLD_WITH_KEYS, first_block: Some(first_block_in_2_0), padding: 0 },
    Layout { size: 80, fields: OLD, first_block: Some(first_block_in_2_1), padding: 0 },
    Layout { size: 96, fields: OLD_WITH_KEYS, first_block: Some(first_block_in_2_1), padding: 8 },
    Layout { size: 96, fields: NEW, first_block: None, padding: 0 },
    Layout { size: 112, fields: NEW_WITH_KEYS, first_block: None, padding: 8 },
];

fn first_block_in_2_0(size: u64) -> u64 {
    if size <= 1024 { 384 } else { 0 }
}

fn first_block_in_2_1(size: u64) -> u64 {
    match size {
        ..=64 => 3 * size,
        65..=512 => size,
        _ => 0,
    }
}

/// The segments of every mimalloc in the process.
pub fn find_segments(search: &Search) -> Segments {
    let ranges = search.heap_mappings().map(|it| &it.range);
    let places = (ranges.filter(|it| it.end - it.start <= LARGEST_MAPPING))
        .flat_map(|it| (it.start.next_multiple_of(SEGMENT)..it.end).step_by(SEGMENT as usize));
    let (mut found, mut end) = (Segments::new(), 0);
    for address in search.touched_pages(places.take_while(|_| (search.go_on)())) {
        // A huge block may still have the header of a segment that lay there before.
        if address >= end
            && let Some((cookie, segment)) = Segment::at(search, address)
        {
            end = if segment.used > 0 { segment.range.end } else { end };
            found.entry(cookie).or_default().push(segment);
        }
    }
    found
}

impl Segment {
    fn at(search: &Search, address: u64) -> Option<(u64, Self)> {
        let header = Fields { address, words: &search.memory.fields::<36>(address)? };
        HEADERS.into_iter().find_map(|(used, sizes)| {
            let [slices, own, kind, entries] = [0, 8, 16, 24].map(|it| header.word(sizes + it));
            let (used, cookie) = (header.word(used), header.word(used + 8) ^ address);
            // A secure build ends a segment with a guard.
            let is_sound = (kind as u32 == 1 || (kind as u32 == 0 && slices == SLICES))
                && slices.min(SLICES).checked_sub(entries)? <= 1
                && (1..entries).contains(&own)
                && used < entries;
            let range = search.mapped(address, slices.checked_mul(SLICE)?).filter(|_| is_sound)?;
            Some((
                cookie,
                Self { range, used, descriptors: address + sizes + 40, entries: own..entries },
            ))
        })
    }

    /// It tries every descriptor, as the chain of spans is broken while a thread splits or joins two.
    pub fn add_pages(&self, search: &Search, layout: &Layout, survey: &mut Survey) {
        let length = (self.entries.end * layout.size / 8) as usize;
        let words: Vec<u64> = search.memory.array(self.descriptors, length).unwrap_or_default();
        let mut count = 0;
        for (index, words) in (0..).zip(words.chunks(layout.size as usize / 8)) {
            let descriptor = Fields { address: self.descriptors + index * layout.size, words };
            let is_first = descriptor.u32(0) > 0 && descriptor.u32(4) == 0;
            if self.entries.contains(&index)
                && is_first
                && descriptor.u16(layout.fields.capacity) > 0
            {
                count += 1;
                match self.page(descriptor, index, layout) {
                    Some(page) => survey.pages.push(page),
                    None => survey.damaged += 1,
                }
            }
        }
        match self.used.abs_diff(count) {
            0 => {}
            1 => survey.unfinished += 1,
            _ => survey.damaged += 1,
        }
    }

    fn page(&self, descriptor: Fields, index: u64, layout: &Layout) -> Option<Page> {
        let (first, length) = (self.range.start + index * SLICE, descriptor.u32(0) * SLICE);
        let (start, size) = match layout.first_block {
            Some(_) if descriptor.u32(28) >= HUGE_BLOCK => (first, length),
            Some(offset) => (first + offset(descriptor.u32(28)), descriptor.u32(28)),
            None => (descriptor.word(48), descriptor.word(40)),
        };
        let (page, end) = (Page::new(descriptor, &layout.fields, start, size)?, first + length);
        let fills = (first..end).contains(&start) && page.reserved == (end - start) / size;
        (fills && end <= self.range.end).then_some(page)
    }
}
