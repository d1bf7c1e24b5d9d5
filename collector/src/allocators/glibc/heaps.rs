//! Walks the heaps chunk by chunk.
//!
//! A main heap that is scattered, or that the program's own `sbrk` has interrupted, consists of
//! segments. Each ends with the top chunk, or with fences: bare headers up to the end of a page.

use itertools::Itertools;

use super::arenas::{Arenas, Region, Scattered};
use super::chunk::{Chunk, FLAGS, HEADER, PAGE, PREVIOUS_IN_USE, SMALLEST_CHUNK, may_hold_chunks};
use crate::allocators::allocator::{State, StoppedProcess};
use crate::process::Memory;
use crate::process::maps::Mapping;

pub struct Walker<'a> {
    pub memory: &'a dyn Memory,
    /// In the order of their addresses.
    pub heaps: Vec<Region>,
    /// Every heap of every arena was found.
    pub has_all_heaps: bool,
    /// The chunks that count as free though they are marked as in use, sorted.
    pub cached: Vec<u64>,
    /// How many chunks a search for segments may pass: several times as many as there can be.
    most_steps: u64,
}

impl<'a> Walker<'a> {
    pub fn new(arenas: &Arenas, process: &StoppedProcess<'a>) -> Self {
        let mut walker = Self {
            memory: process.memory,
            heaps: arenas.heaps.clone(),
            has_all_heaps: !arenas.lacks_heaps,
            cached: Vec::new(),
            most_steps: process.memory_size / 8,
        };
        if !arenas.scattered.is_empty() {
            walker.add_segments(process.mappings, &arenas.scattered);
        }
        walker
    }

    fn add_segments(&mut self, mappings: &[Mapping], arenas: &[Scattered]) {
        let tops: Vec<u64> = arenas.iter().map(|arena| arena.top).collect();
        let mappings = mappings.iter().filter(|it| may_hold_chunks(it));
        let heads = mappings.flat_map(|mapping| self.memory.page_heads(mapping.range.clone()));
        let firsts = heads.filter(|it| is_first(it.1)).map(|it| it.0);
        let starts = firsts.chain(arenas.iter().map(|arena| arena.first_break)).sorted();
        let (mut segments, mut steps) = (Vec::<Region>::new(), self.most_steps);
        for start in starts {
            if segments.last().is_none_or(|last| last.range.end <= start) && !self.holds(start) {
                segments.extend(self.segment(start, &tops, &mut steps));
            }
        }
        let found: u64 = segments.iter().map(|it| it.range.end - it.range.start).sum();
        self.has_all_heaps &=
            found == arenas.iter().fold(0, |sum, it| it.bytes.saturating_add(sum));
        self.heaps.append(&mut segments);
        self.heaps.sort_by_key(|heap| heap.range.start);
    }

    /// The segment that begins at `start`, if its chunks lead to its end within so many `steps`.
    fn segment(&self, start: u64, tops: &[u64], steps: &mut u64) -> Option<Region> {
        let first = start.checked_next_multiple_of(16)?;
        let mut at = first;
        loop {
            *steps = steps.checked_sub(1)?;
            let size = self.memory.word(at.checked_add(8)?)? & !PREVIOUS_IN_USE;
            let end = at.checked_add(size).filter(|_| size > 0 && size.is_multiple_of(16))?;
            if tops.contains(&at) {
                return Some(Region { range: start..end, chunks: first..at });
            }
            if ends_segment(at, end) {
                return Some(Region { range: start..end, chunks: first..end });
            }
            at = end;
        }
    }

    /// The chunks of all heaps, in the order of their addresses. Where the headers make no sense,
    /// `next_block` may know the address of a later block.
    pub fn chunks(
        &self,
        next_block: impl Fn(u64) -> Option<u64> + Copy,
    ) -> impl Iterator<Item = Chunk> {
        self.heaps.iter().flat_map(move |heap| {
            let (mut at, end, mut has_ended) = (heap.chunks.start, heap.chunks.end, false);
            std::iter::from_fn(move || {
                (at < end).then_some(())?;
                let chunk = if has_ended { self.foreign(at, end) } else { self.chunk_at(at, end) };
                let chunk = chunk.unwrap_or_else(|| {
                    let next = next_block(at + HEADER + 16).map_or(end, |block| block - HEADER);
                    Chunk { range: at..next.min(end), state: State::Unreadable }
                });
                has_ended = chunk.state == State::Free && ends_segment(at, chunk.range.end);
                at = chunk.range.end;
                Some(chunk)
            })
        })
    }

    /// What lies between the end of a segment and the start of the next.
    fn foreign(&self, start: u64, top: u64) -> Option<Chunk> {
        let mut steps = self.most_steps;
        let sizes = self.memory.words(start..top + HEADER).filter(|&(at, _)| at % 16 == 8);
        let mut firsts = sizes
            .filter_map(|(at, size)| is_first([self.memory.word(at - 8)?, size]).then_some(at - 8));
        let next = firsts.find(|&first| self.segment(first, &[top], &mut steps).is_some())?;
        Some(Chunk { range: start..next, state: State::Foreign })
    }

    fn chunk_at(&self, start: u64, limit: u64) -> Option<Chunk> {
        let size = self.size_at(start).filter(|&size| size % 16 == 0 && size <= limit - start)?;
        let range = start..start + size;
        if size == HEADER {
            return Some(Chunk { range, state: State::Free });
        }
        let next = self.memory.word(range.end + 8)?;
        let is_fence = range.end == limit && next & !FLAGS == 0;
        let in_use =
            !is_fence && next & PREVIOUS_IN_USE != 0 && self.cached.binary_search(&start).is_err();
        let state = if in_use { State::InUse } else { State::Free };
        (size >= SMALLEST_CHUNK).then_some(Chunk { range, state })
    }

    /// Whether `address` lies in one of the heaps.
    pub fn holds(&self, address: u64) -> bool {
        let heap = self.heaps.get(self.heaps.partition_point(|heap| heap.range.end <= address));
        heap.is_some_and(|heap| heap.range.contains(&address))
    }

    pub fn size_at(&self, chunk: u64) -> Option<u64> {
        Some(self.memory.word(chunk.checked_add(8)?)? & !FLAGS)
    }
}

/// Whether this may be the header of a segment's first chunk.
fn is_first([before, size]: [u64; 2]) -> bool {
    before == 0 && size % 16 == PREVIOUS_IN_USE
}

fn ends_segment(start: u64, end: u64) -> bool {
    end - start == HEADER && end.is_multiple_of(PAGE)
}
