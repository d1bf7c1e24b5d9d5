//! Finds the heaps without their arenas, in a core that is cut off before the C library's variables.
//! The chunks in fast bins then count as in use.

use super::arenas::{
    ARENA_END, Arenas, BINS, BINS_OFFSETS, Region, SMALLEST_HEAP_LIMIT, heap_length,
};
use super::chunk::{HEADER, PAGE, may_hold_chunks};
use crate::allocators::allocator::StoppedProcess;
use crate::process::Memory;

pub fn find(process: &StoppedProcess) -> Arenas {
    let mut heaps = Vec::<Region>::new();
    for mapping in process.mappings.iter().filter(|it| it.writable && may_hold_chunks(it)) {
        let range = mapping.range.clone();
        if mapping.name == "[heap]" {
            match heaps.last_mut().filter(|last| last.range.end == range.start) {
                Some(last) => (last.range.end, last.chunks.end) = (range.end, range.end),
                None => heaps.push(Region { chunks: range.clone(), range }),
            }
            continue;
        }
        let first = range.start.next_multiple_of(SMALLEST_HEAP_LIMIT);
        for start in (first..range.end).step_by(SMALLEST_HEAP_LIMIT as usize) {
            let is_new = heaps.last().is_none_or(|last| last.range.end <= start);
            heaps.extend(heap_at(process.memory, start).filter(|_| is_new));
        }
    }
    Arenas { heaps, is_without_variables: true, ..Arenas::default() }
}

fn heap_at(memory: &dyn Memory, start: u64) -> Option<Region> {
    let words @ [arena, previous, size, _] = memory.fields(start)?;
    let length = heap_length(start, words)?;
    // The last bin is never used, and so points at itself.
    let has_bins = |offset: &u64| {
        let last = arena + offset + 16 * (BINS - 1);
        memory.word(last) == Some(last - HEADER)
    };
    let first = match previous {
        0 => arena + BINS_OFFSETS.into_iter().find(has_bins)? + ARENA_END,
        _ => start + arena % PAGE,
    };
    let chunks = first.next_multiple_of(16)..start + size - HEADER;
    Some(Region { range: start..start + length, chunks })
}
