//! The chunks that are marked as in use, but are free or `malloc`'s own: those in fast bins, each
//! thread's cache, and the chunks in that.
//!
//! ```text
//! a thread's cache:  a count for each list | the head of each list
//! ```

use std::ops::Range;

use super::chunk::{Chunk, HEADER, SMALLEST_CHUNK};
use super::heaps::Walker;
use crate::allocators::allocator::State;

const FAST_BINS: u64 = 10;
/// So many of a cache's lists hold one size each.
const EXACT_LISTS: u64 = 64;

struct Layout {
    /// Of its chunk, which may have got what little was left of a free one.
    sizes: Range<u64>,
    count_bytes: u64,
    lists: u64,
}

/// From glibc 2.26, from 2.30, and from 2.42. The last counts the room in a list, not its chunks.
const LAYOUTS: [Layout; 3] = [
    Layout { sizes: 0x250..0x270, count_bytes: 1, lists: 64 },
    Layout { sizes: 0x290..0x2b0, count_bytes: 2, lists: 64 },
    Layout { sizes: 0x300..0x330, count_bytes: 2, lists: 76 },
];
const MOST_COUNT_BYTES: usize = (LAYOUTS[2].count_bytes * LAYOUTS[2].lists) as usize;

/// Their addresses, sorted. `locals` are the words in libc's thread-local variables, sorted.
pub fn cached_chunks(walker: &Walker, fast_bins: &[u64], locals: &[u64]) -> Vec<u64> {
    let mut chunks = Vec::new();
    for heads in fast_bins {
        for index in 0..FAST_BINS {
            let head = walker.memory.word(heads + 8 * index).unwrap_or(0);
            chunks.extend(walker.list(head, 0, Some(SMALLEST_CHUNK + 16 * index)));
        }
    }
    for chunk in walker.chunks(|_| None).filter(|chunk| chunk.state == State::InUse) {
        chunks.extend(walker.thread_cache(&chunk, locals).into_iter().flatten());
    }
    chunks.sort_unstable();
    chunks
}

/// Whether a thread points to it and it is large enough for a cache, but no known one has its size.
pub fn may_be_unknown_cache(chunk: &Chunk, locals: &[u64]) -> bool {
    chunk.state == State::InUse
        && chunk.range.end - chunk.range.start >= LAYOUTS[0].sizes.start
        && layout_of(chunk).is_none()
        && locals.binary_search(&chunk.block().start).is_ok()
}

fn layout_of(chunk: &Chunk) -> Option<&'static Layout> {
    LAYOUTS.iter().find(|it| it.sizes.contains(&(chunk.range.end - chunk.range.start)))
}

impl Walker<'_> {
    /// If `chunk` is a thread's cache: itself and the chunks in it. One that no thread points to, as
    /// after `fork`, is known by its counts, and so only if it is not empty.
    fn thread_cache(&self, chunk: &Chunk, locals: &[u64]) -> Option<Vec<u64>> {
        let (&Layout { count_bytes, lists, .. }, start) = (layout_of(chunk)?, chunk.block().start);
        let counts = &mut [0; MOST_COUNT_BYTES][..(count_bytes * lists) as usize];
        self.memory.read(start, counts)?;
        let is_pointed_to = locals.binary_search(&start).is_ok();
        let (mut chunks, mut capacity) = (vec![chunk.range.start], None);
        for (index, count) in (0..).zip(counts.chunks(count_bytes as usize)) {
            let count = count.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
            let head = self.memory.word(start + count_bytes * lists + 8 * index)?;
            let size = (index < EXACT_LISTS).then_some(SMALLEST_CHUNK + 16 * index);
            let before = chunks.len();
            chunks.extend(self.list(head, HEADER, size));
            let length = chunks.len() - before;
            let is_counted = match lists {
                EXACT_LISTS => count == length,
                _ => *capacity.get_or_insert(count + length) == count + length,
            };
            ((head == 0 || length > 0) && (is_counted || is_pointed_to)).then_some(())?;
        }
        (is_pointed_to || chunks.len() > 1).then_some(chunks)
    }

    /// The chunks of a singly linked list, whose links point `offset` bytes into them.
    fn list(&self, head: u64, offset: u64, size: Option<u64>) -> impl Iterator<Item = u64> {
        let member = move |link: u64| {
            let chunk =
                link.checked_sub(offset).filter(|&chunk| chunk % 16 == 0 && self.holds(chunk))?;
            (size.is_none() || self.size_at(chunk) == size).then_some(chunk)
        };
        // A double free closes the list to a ring. Brent's algorithm notices that: it comes back to
        // a mark that moves ever less often.
        let (mut mark, mut steps) = (0, 0u64);
        std::iter::successors(member(head), move |&chunk| {
            steps += 1;
            if steps.is_power_of_two() {
                mark = chunk;
            }
            let link = self.memory.word(chunk + HEADER)?;
            // From glibc 2.32, a link is mixed with its own address.
            member(link ^ (chunk + HEADER) >> 12).or_else(|| member(link)).filter(|&it| it != mark)
        })
    }
}
