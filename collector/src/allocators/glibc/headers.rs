//! Tells glibc's heaps and large blocks by their first words. The kernel merges their mappings with each
//! other and with the program's own, so no name, size or flag does.
//!
//! Only resident pages are read. Where the process's memory is closed to us, nothing is found.

use heaptrace_shared::layout::own_mark;

use super::{SMALLEST_HEAP_LIMIT, heap_length, mapped_length};
use crate::process::{self, Area, LiveMemory, page_size};

/// A large block most often starts where a mapping or another block does. So many other pages of a
/// process are tried.
const GUESSES: u32 = 4096;
/// A smaller one is too easily confused with data.
const SMALLEST_MAPPED: u64 = 32 << 10;

struct Search {
    memory: LiveMemory,
    wants_blocks: bool,
    guesses: u32,
}

/// Gives what is `malloc`'s areas of its own.
pub fn areas(pid: u32, wants_blocks: bool, go_on: impl Fn() -> bool) -> Option<Vec<Area>> {
    let (areas, memory) = process::areas(pid, &go_on)?;
    let mut search =
        Search { memory, wants_blocks, guesses: if wants_blocks { GUESSES } else { 0 } };
    // A change of protection splits a block's mapping, so a block may go on in the next ones.
    let joins = |a: &Area, b: &Area| {
        a.mapping.range.end == b.mapping.range.start && b.mapping.is_anonymous()
    };
    let limits: Vec<u64> = (areas.chunk_by(joins))
        .flat_map(|run| std::iter::repeat_n(run[run.len() - 1].mapping.range.end, run.len()))
        .collect();
    let (mut separated, mut at) = (Vec::new(), 0);
    for (mut area, limit) in areas.into_iter().zip(limits) {
        let first = area.mapping.range.start;
        let mut stretches = Vec::from_iter((first < at).then_some((first, at)));
        at = at.max(first);
        while let Some((start, length)) = search.next(&area, at, limit) {
            go_on().then_some(())?;
            at = start.saturating_add(length).min(limit);
            match stretches.last_mut().filter(|last| last.1 == start) {
                Some(last) => last.1 = at,
                None => stretches.push((start, at)),
            }
        }
        for (start, end) in stretches {
            separated.extend((area.mapping.range.start < start).then(|| area.take_below(start)));
            let mut part = area.take_below(end.min(area.mapping.range.end));
            part.is_mallocs = true;
            separated.push(part);
        }
        separated.extend((area.size() > 0).then_some(area));
    }
    Some(separated)
}

impl Search {
    /// The start and the length of the first one in `area` from `at` on. It ends by `limit`.
    fn next(&mut self, area: &Area, mut at: u64, limit: u64) -> Option<(u64, u64)> {
        (area.mapping.is_anonymous() && area.mapping.writable).then_some(())?;
        let page = page_size();
        loop {
            at = area.next_resident(at)?;
            let mut words = [[0; 8]; 4];
            self.memory.read_some(at, words.as_flattened_mut()).ok()?;
            let words @ [first, second, ..] = words.map(u64::from_ne_bytes);
            let heap = heap_length(at, words).filter(|_| at.is_multiple_of(SMALLEST_HEAP_LIMIT));
            let block = mapped_length([first, second]).filter(|&length| {
                self.wants_blocks && (SMALLEST_MAPPED..=limit - at).contains(&length)
            });
            if let Some(length) = heap.or(block) {
                return Some((at, length));
            }
            at = match self.guesses {
                _ if first == own_mark(at) => {
                    at.checked_add(second.max(1))?.checked_next_multiple_of(page)?
                }
                0 => (at + 1).next_multiple_of(SMALLEST_HEAP_LIMIT),
                _ => {
                    self.guesses -= 1;
                    at + page
                }
            };
        }
    }
}
