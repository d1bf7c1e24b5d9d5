//! Tells which parts of a running process's mappings are glibc's heaps and large blocks. The kernel
//! merges those mappings with each other and with the program's own, so no name, size or flag does.
//!
//! Only resident pages are read. Where they are closed to us, a heap is known by its place.

use std::ops::Range;

use heaptrace_shared::layout::own_mark;

use super::arenas::{SMALLEST_HEAP_LIMIT, heap_length};
use super::mapped::{USUAL_LENGTH, mapped_length};
use crate::allocators::allocator::{Areas, OwnedArea, Owner, RunningProcess};
use crate::process::{Area, page_size};

/// Without huge pages, a heap is aligned to this, and its unused end is inaccessible.
const USUAL_HEAP_LIMIT: u64 = 64 << 20;
/// A large block most often starts where a mapping or another block does. At most this many other
/// pages of a process are checked for a header.
const GUESSES: u32 = 4096;

/// Cuts out each stretch that starts with the header of a heap, or of a block that may be unknown.
pub fn mark_by_headers(areas: Areas, process: &RunningProcess) -> Option<Areas> {
    let mut guesses = if process.has_unknown_blocks { GUESSES } else { 0 };
    // A change of protection splits a block's mapping, so a block may go on in the next ones.
    let joins = |a: &OwnedArea, b: &OwnedArea| touch(a, b) && b.area.mapping.is_anonymous();
    let limits: Vec<u64> = (areas.chunk_by(joins))
        .flat_map(|run| std::iter::repeat_n(run[run.len() - 1].area.mapping.range.end, run.len()))
        .collect();
    let (mut marked, mut at) = (Vec::new(), 0);
    for (OwnedArea { mut area, owner, .. }, limit) in areas.into_iter().zip(limits) {
        let first = area.mapping.range.start;
        let mut stretches = Vec::from_iter((first < at).then_some((first, at)));
        at = at.max(first);
        while let Some((start, length)) = next_header(process, &area, at..limit, &mut guesses) {
            (process.go_on)().then_some(())?;
            at = start.saturating_add(length).min(limit);
            match stretches.last_mut().filter(|last| last.1 == start) {
                Some(last) => last.1 = at,
                None => stretches.push((start, at)),
            }
        }
        let mut add = |area, owner| marked.push(OwnedArea { area, owner, shrinks_at_end: false });
        for (start, end) in stretches {
            if area.mapping.range.start < start {
                add(area.take_below(start), owner);
            }
            add(area.take_below(end.min(area.mapping.range.end)), Owner::Allocator);
        }
        if area.size() > 0 {
            add(area, owner);
        }
    }
    Some(marked)
}

/// Adds the main heap, and the heaps whose header could not be read.
pub fn mark_by_place(mut areas: Areas) -> Areas {
    let is_aligned = |address: u64| address.is_multiple_of(USUAL_HEAP_LIMIT);
    for index in 0..areas.len() {
        let above = areas.get(index + 1).filter(|it| touch(&areas[index], it));
        let has_unused_end = above
            .map(|it| &it.area.mapping)
            .is_some_and(|it| it.is_anonymous() && !it.readable && is_aligned(it.range.end));
        let OwnedArea { area, owner, shrinks_at_end } = &mut areas[index];
        let (mapping, starts_aligned) = (&area.mapping, is_aligned(area.mapping.range.start));
        let is_full = area.unreserved && is_aligned(mapping.range.end);
        let is_heap = mapping.is_anonymous() && starts_aligned && (is_full || has_unused_end);
        if is_heap || mapping.name == "[heap]" {
            *owner = Owner::Allocator;
        }
        // Live blocks may yet show an aligned area to be a heap.
        *shrinks_at_end = *owner == Owner::Allocator || starts_aligned;
    }
    areas
}

fn touch(below: &OwnedArea, above: &OwnedArea) -> bool {
    below.area.mapping.range.end == above.area.mapping.range.start
}

/// The start and the length of the first heap or block that starts in `area` and lies `within`.
fn next_header(
    process: &RunningProcess,
    area: &Area,
    within: Range<u64>,
    guesses: &mut u32,
) -> Option<(u64, u64)> {
    let Range { start: mut at, end: limit } = within;
    (area.mapping.is_anonymous() && area.mapping.writable).then_some(())?;
    loop {
        at = area.next_resident(at)?;
        let words @ [first, second, _, _] = process.memory.fields(at).unwrap_or_default();
        let heap = heap_length(at, words).filter(|_| at.is_multiple_of(SMALLEST_HEAP_LIMIT));
        let block = mapped_length([first, second]).filter(|length| {
            process.has_unknown_blocks && (USUAL_LENGTH..=limit - at).contains(length)
        });
        if let Some(length) = heap.or(block) {
            return Some((at, length));
        }
        at = match *guesses {
            _ if first == own_mark(at) => {
                at.checked_add(second.max(1))?.checked_next_multiple_of(page_size())?
            }
            0 => (at + 1).next_multiple_of(SMALLEST_HEAP_LIMIT),
            _ => {
                *guesses -= 1;
                at + page_size()
            }
        };
    }
}
