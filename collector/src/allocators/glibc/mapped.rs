//! The chunks that have a mapping to themselves. Nothing lists them, but `malloc` counts them.
//!
//! The kernel merges such a mapping with its neighbours, and splits it where the program changes a
//! part's protection. So a chunk is known by its header alone, at the start of a page.

use super::arenas::Arenas;
use super::chunk::{Chunk, FLAGS, HEADER, IS_MAPPED, PAGE, may_hold_chunks};
use crate::allocators::allocator::{State, StoppedProcess};
use crate::process::Memory;

/// From glibc 2.43, a flag in the distance from the start of the mapping.
const HAS_HUGE_PAGES: u64 = 1;
/// A smaller one is rare, and more easily confused with data.
pub const USUAL_LENGTH: u64 = 32 << 10;

/// If this is the header of such a chunk: its distance from the start of its mapping, and the length
/// of that. From glibc 2.43, a chunk ends one header before its mapping.
fn place([before, size]: [u64; 2]) -> Option<(u64, u64)> {
    let offset = before & !HAS_HUGE_PAGES;
    let end = offset.checked_add(size & !FLAGS).filter(|_| size & FLAGS == IS_MAPPED)?;
    let length = end.checked_next_multiple_of(PAGE)?;
    (offset < end && [0, HEADER].contains(&(length - end))).then_some((offset, length))
}

/// The length of the chunk's mapping that starts with these words, if one does.
pub fn mapped_length(head: [u64; 2]) -> Option<u64> {
    place(head).filter(|&(offset, _)| offset == 0).map(|(_, length)| length)
}

/// Whether a page of `bytes` starts with the header of such a chunk, or ends with that of a block
/// which `memalign` has put on the next page.
pub fn has_mapped_header(bytes: &[u8]) -> bool {
    let offset = |header: Option<&[[u8; 8]; 2]>| Some(place(header?.map(u64::from_ne_bytes))?.0);
    bytes.chunks(PAGE as usize).map(|page| page.as_chunks().0).any(|words| {
        offset(words.first_chunk()) == Some(0)
            || offset(words.last_chunk()).is_some_and(|it| it % PAGE == PAGE - HEADER)
    })
}

/// Whether the block at `address` has the header of such a chunk.
pub fn is_mapped(memory: &dyn Memory, address: u64) -> bool {
    let chunk = address.wrapping_sub(HEADER);
    let place = memory.fields(chunk).and_then(place);
    place.is_some_and(|(offset, _)| chunk.wrapping_sub(offset) % PAGE == 0)
}

/// Those whose mapping starts at no address that `is_taken`, and whether they add up to what `malloc`
/// says. Each of `calls` that are in progress may have one more or less.
pub fn mapped_chunks(
    arenas: &Arenas,
    process: &StoppedProcess,
    is_taken: impl Fn(u64) -> bool,
    calls: u64,
) -> (Vec<Chunk>, bool) {
    let adds_up = |found: &[Chunk], sum: u64| {
        let Some((count, bytes)) = arenas.mapped else { return false };
        // glibc 2.43 counts one header too many with each `mremap`.
        let ends_early = arenas.fast_bins.is_empty();
        count.abs_diff(found.len() as u64) <= calls
            && (calls > 0 || sum == bytes || (ends_early && sum < bytes))
    };
    let (found, sum) = search(process, &is_taken, 0);
    let (found, sum) =
        if adds_up(&found, sum) { (found, sum) } else { search(process, &is_taken, USUAL_LENGTH) };
    let adds_up = adds_up(&found, sum);
    (found, adds_up)
}

/// The chunks, and the sum of the lengths of their mappings.
fn search(
    process: &StoppedProcess,
    is_taken: impl Fn(u64) -> bool,
    least: u64,
) -> (Vec<Chunk>, u64) {
    let mappings: Vec<_> = process.mappings.iter().filter(|it| may_hold_chunks(it)).collect();
    let (mut found, mut sum) = (Vec::<Chunk>::new(), 0);
    for stretch in mappings.chunk_by(|a, b| a.range.end == b.range.start) {
        let end = stretch[stretch.len() - 1].range.end;
        for (start, head) in process.memory.page_heads(stretch[0].range.start..end) {
            let Some(length) = mapped_length(head) else { continue };
            let (offset, length) =
                aligned(process.memory, start, length.min(end - start)).unwrap_or((0, length));
            if (least..=end - start).contains(&length)
                && found.last().is_none_or(|last| last.range.end <= start)
                && !is_taken(start)
            {
                found.push(Chunk { range: start + offset..start + length, state: State::Mapped });
                sum += length;
            }
        }
    }
    (found, sum)
}

/// `memalign` writes a second header further on, and only that one is kept up to date. Once `mremap`
/// has moved the block, it is aligned to no more than a page.
fn aligned(memory: &dyn Memory, start: u64, length: u64) -> Option<(u64, u64)> {
    let in_first_page = (5..PAGE.ilog2()).flat_map(|bits| [1 << bits, 2 << bits]);
    let blocks = in_first_page.chain((PAGE..=length).step_by(PAGE as usize));
    let mut offsets = blocks.map(|block| block - HEADER).filter(|&it| it < length);
    offsets.find_map(|offset| place(memory.fields(start + offset)?).filter(|it| it.0 == offset))
}
