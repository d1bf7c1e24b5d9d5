//! From 3.2, mimalloc keeps some of its own structures in blocks. In 3.7, each thread also collects
//! the blocks of other threads that it frees, and passes them to their pages in batches.

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::layout::{Layout, SUBPROCESS_OWN_PART, Version};
use crate::allocators::mimalloc::search::{OS_PAGE, Search};
use crate::allocators::mimalloc::survey::{MOST_HEAPS, Survey};

/// A heap has the addresses of its bitmaps for each arena among so many words.
const HEAP_WORDS: usize = 272;
/// The alignment of those bitmaps.
const BITMAPS: u64 = 64;

// In 3.7: a page, a heap, and a thread's part of a heap, which mimalloc calls a theap.
const PAGE_PART: u64 = 72;
const HEAP_SUBPROCESS: u64 = 8;
const HEAP_PARTS: u64 = 80;
const PART_HEAP: u64 = 1040;
const PART_NEXT: u64 = 1504;
const PART_BATCHES: u64 = 3512;
const BATCHES: usize = 64;
/// Where blocks have padding, an array before a part's fields is a word longer.
const PADDINGS: [u64; 2] = [0, 8];

pub fn add(search: &Search, layout: &Layout, survey: &mut Survey) {
    let heaps = match layout.version {
        Version::V3_0 => return,
        Version::V3_2 | Version::V3_4 => heaps(search, survey, 0, 16),
        Version::V3_7 => heaps(search, survey, HEAP_SUBPROCESS, 24),
    };
    for &heap in &heaps {
        survey.withheld.push(heap);
        survey.withheld.extend(bitmaps(search, heap));
    }
    if layout.version == Version::V3_7 {
        let added = add_batches(search, &heaps, survey);
        survey.has_unknown_heaps = added.and(drop_own_pages(search, &heaps, survey)).is_none();
    }
}

/// The heaps of the pages, and all others of their subprocesses. `links` is where a heap has the next
/// one, and then the one before.
fn heaps(search: &Search, survey: &Survey, subprocess: u64, links: u64) -> HashSet<u64> {
    let mut pending = Vec::from_iter(survey.pages.iter().map(|it| it.heap).unique());
    let mut found = HashSet::new();
    while let Some(heap) = pending.pop().filter(|_| found.len() < MOST_HEAPS) {
        if let Some(own) = search.field(heap, subprocess)
            && found.insert(heap)
        {
            let neighbours = [links, links + 8].into_iter().filter_map(|it| search.field(heap, it));
            pending.extend(neighbours.filter(|&it| search.field(it, subprocess) == Some(own)));
        }
    }
    found
}

/// A set of bitmaps starts with their addresses, and they follow in the same block.
fn bitmaps(search: &Search, heap: u64) -> impl Iterator<Item = u64> {
    let words: Vec<u64> = search.memory.array(heap, HEAP_WORDS).unwrap_or_default();
    words.into_iter().filter(|&it| it != 0 && it.is_multiple_of(BITMAPS)).filter(|&set| {
        search.memory.fields(set).is_some_and(|[first, second]| {
            (set + 1..set + OS_PAGE).contains(&first)
                && first < second
                && (first | second).is_multiple_of(BITMAPS)
        })
    })
}

/// A batch is a page, the first and the last block of a list, and their number.
fn add_batches(search: &Search, heaps: &HashSet<u64>, survey: &mut Survey) -> Option<()> {
    let (mut lists, mut seen) = (HashMap::<u64, Vec<u64>>::new(), HashSet::new());
    for &heap in heaps {
        let mut part = search.field(heap, HEAP_PARTS)?;
        while part != 0 && seen.len() < MOST_HEAPS && seen.insert(part) {
            let is_part = |it: &u64| search.field(part, PART_HEAP + it) == Some(heap);
            survey.padding = PADDINGS.into_iter().find(is_part)?;
            let fields = part + survey.padding;
            let words = search.memory.array::<u64>(fields + PART_BATCHES, 4 * BATCHES)?;
            for &[page, first, ..] in
                words.as_chunks::<4>().0.iter().filter(|it| it[0] != 0 && it[1] != 0)
            {
                lists.entry(page).or_default().push(first);
            }
            part = search.field(fields, PART_NEXT)?;
        }
    }
    for page in &mut survey.pages {
        page.remote_lists.extend(lists.remove(&page.descriptor).unwrap_or_default());
    }
    lists.is_empty().then_some(())
}

/// Each subprocess has one part of a heap from which mimalloc allocates for itself.
fn drop_own_pages(search: &Search, heaps: &HashSet<u64>, survey: &mut Survey) -> Option<()> {
    let subprocesses = heaps.iter().filter_map(|&it| search.field(it, HEAP_SUBPROCESS)).unique();
    let own_part = |subprocess| {
        let part = search.field(subprocess, SUBPROCESS_OWN_PART)?;
        heaps.get(&search.field(part, PART_HEAP + survey.padding)?).and(Some(part))
    };
    let own: HashSet<u64> = subprocesses.map(own_part).collect::<Option<_>>()?;
    survey
        .pages
        .retain(|it| !search.field(it.descriptor, PAGE_PART).is_some_and(|it| own.contains(&it)));
    Some(())
}
