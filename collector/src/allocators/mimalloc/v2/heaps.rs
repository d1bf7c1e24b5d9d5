//! Each thread has a list of heaps. Its first lies apart, and those from `mi_heap_new` are blocks.
//!
//! The first block that another thread frees in a page goes to a list in the page's heap.

use hashbrown::HashSet;
use itertools::Itertools;

use crate::allocators::mimalloc::page::Links;
use crate::allocators::mimalloc::search::Search;
use crate::allocators::mimalloc::survey::{MOST_HEAPS, Survey};

/// A heap starts with the address of its thread's data, which has these.
const FIRST_HEAP: u64 = 16;
const HEAP_LIST: u64 = 24;

pub struct HeapFields {
    /// The id of its thread follows.
    delayed: u64,
    /// The keys follow.
    cookie: u64,
    /// It has moved between versions that are otherwise alike.
    next: &'static [u64],
}

/// Up to 2.1.2, and since. Where blocks have padding, an array before these fields was a word longer.
static LAYOUTS: [HeapFields; 3] = [
    HeapFields { delayed: 2840, cookie: 2864, next: &[3048] },
    HeapFields { delayed: 2848, cookie: 2872, next: &[3056] },
    HeapFields { delayed: 8, cookie: 32, next: &[216, 232, 240] },
];

/// The layout of the main heap, if this is the address of its cookie.
pub fn fields_around(search: &Search, cookie: u64) -> Option<&'static HeapFields> {
    LAYOUTS.iter().find(|fields| {
        let heap = cookie.wrapping_sub(fields.cookie);
        search.field(heap, 0).and_then(|data| search.field(data, FIRST_HEAP)) == Some(heap)
    })
}

/// Withholds the heaps that are blocks, and the blocks in their lists.
pub fn add(search: &Search, fields: &HeapFields, survey: &mut Survey) {
    let owner = |heap| search.field(heap, 0).zip(search.field(heap, fields.delayed + 8));
    let next = |heap: u64| {
        let links = fields.next.iter().filter_map(|&it| search.field(heap, it));
        links.filter(|&it| it != 0).find(|&it| owner(it) == owner(heap))
    };
    let of_pages =
        Vec::from_iter(survey.pages.iter().map(|it| it.heap).filter(|&it| it != 0).unique());
    // Only its thread's list leads to a heap that has no page.
    let mut heaps = HashSet::new();
    for data in of_pages.iter().filter_map(|&it| search.field(it, 0)) {
        let mut listed =
            search.field(data, HEAP_LIST).filter(|&it| search.field(it, 0) == Some(data));
        while let Some(heap) = listed.filter(|&it| heaps.len() < MOST_HEAPS && heaps.insert(it)) {
            listed = next(heap);
        }
    }
    heaps.extend(of_pages);
    survey.pages.sort_unstable_by_key(|it| it.start);
    let mut freed = HashSet::new();
    for &heap in &heaps {
        survey.damaged +=
            usize::from(add_delayed(search, fields, heap, survey, &mut freed).is_none());
    }
    survey.withheld.extend(heaps.into_iter().chain(freed));
}

fn add_delayed(
    search: &Search,
    fields: &HeapFields,
    heap: u64,
    survey: &Survey,
    freed: &mut HashSet<u64>,
) -> Option<()> {
    let is_block = |address: u64| {
        let page = survey.pages.get(survey.pages.partition_point(|it| it.range().end <= address));
        page.is_some_and(|it| it.index(address).is_some())
    };
    let mut block = search.field(heap, fields.delayed)?;
    let links = Links::Rotated { keys: search.memory.fields(heap + fields.cookie + 8)?, end: heap };
    while block != 0 {
        (is_block(block) && freed.insert(block)).then_some(())?;
        let link = search.memory.word(block)?;
        block = if link == 0 || is_block(link) { link } else { links.decode(block, link) };
    }
    Some(())
}
