//! Walks the heaps of glibc's `malloc` in a copy of a process.
//!
//! A stripped libc has no symbol for its main arena, so that is found by its shape. The copy may be
//! from the middle of a call, or corrupt: what makes no sense is reported as such, never trusted.
//!
//! ```text
//! chunk:  size of the chunk before, if that is free | size and flags | the block ...
//! ```

use std::ops::Range;

use super::memory::page_heads;
use super::{Memory, ProcessCopy, Role};
use crate::system::maps::Mapping;

/// From a chunk to its block.
pub const HEADER: u64 = 16;
const SMALLEST_CHUNK: u64 = 32;
const PREVIOUS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 7;
/// The heaps of every arena but the main one are aligned to this, and no larger.
const HEAP_LIMIT: u64 = 64 << 20;
/// A smaller mapped chunk is too easily confused with data.
const SMALLEST_MAPPED: u64 = 32 << 10;

// An arena, counted from its bins.
const BINS: u64 = 127;
const FAST_BINS: u64 = 10;
const FAST_BINS_BEFORE: u64 = 96;
const TOP_BEFORE: u64 = 16;
const NEXT_ARENA: u64 = 2048;
const SYSTEM_BYTES: u64 = 2072;
const ARENA_END: u64 = 2088;
/// Where an arena has its bins: from glibc 2.27, before that, and without fast bins.
const BINS_OFFSETS: [u64; 3] = [112, 104, 24];
const NOT_CONTIGUOUS: u64 = 2 << 32;
const MOST_ARENAS: usize = 1 << 16;

/// A thread's cache as a chunk size, the width of a count, and the number of lists: from glibc
/// 2.30, from 2.26, and from 2.42.
const THREAD_CACHES: [(u64, u64, u64); 3] = [(0x290, 2, 64), (0x250, 1, 64), (0x300, 2, 76)];
/// So many of the lists hold one size each.
const EXACT_LISTS: u64 = 64;

pub struct Malloc<'a> {
    memory: &'a Memory,
    /// Among libc's variables.
    pub main_arena: Range<u64>,
    /// In the order of their addresses.
    pub heaps: Vec<Heap>,
    /// Every heap of every arena was found.
    pub is_whole: bool,
    /// The chunks that are marked as in use, but are `malloc`'s own or lie in its caches. Sorted.
    cached: Vec<u64>,
}

pub struct Heap {
    /// All that it has taken from the system.
    pub range: Range<u64>,
    /// Its chunks, but for the top one.
    chunks: Range<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// From its header to that of the next.
    pub range: Range<u64>,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    InUse,
    /// It has a mapping to itself.
    Mapped,
    Free,
    /// No chunk, but a stretch in which the walk lost its way.
    Unreadable,
}

impl Chunk {
    pub fn has_size_of_thread_cache(&self) -> bool {
        THREAD_CACHES.iter().any(|cache| cache.0 == self.range.end - self.range.start)
    }

    /// The bytes that the program may use.
    pub fn block(&self) -> Range<u64> {
        match self.state {
            State::InUse => self.range.start + HEADER..self.range.end + 8,
            State::Mapped => self.range.start + HEADER..self.range.end,
            State::Free | State::Unreadable => self.range.clone(),
        }
    }
}

/// Whether a walk may need these `bytes` of `mapping`, though they hold no pointer.
pub fn needs(mapping: &Mapping, bytes: &[u8]) -> bool {
    mapping.name == "[heap]"
        || mapping.range.start.is_multiple_of(HEAP_LIMIT)
        || page_heads(bytes).any(|(_, head)| mapped_size(head).is_some())
}

/// Gives each heap a mapping that starts with it. The kernel merges a heap with a mapping of the
/// same kind below: from glibc 2.39, with any. Its unused end stays inaccessible, and gives it away.
pub fn separate_heaps(mappings: &[Mapping]) -> Vec<Mapping> {
    let mut separated = Vec::new();
    for (index, mapping) in mappings.iter().enumerate() {
        let Range { start, end } = mapping.range;
        let heap = end & !(HEAP_LIMIT - 1);
        let is_rest = |it: &Mapping| !it.readable && it.range == (end..heap + HEAP_LIMIT);
        let is_merged = mapping.is_anonymous() && start < heap && heap < end;
        if is_merged && mappings.get(index + 1).is_some_and(is_rest) {
            separated
                .extend([start..heap, heap..end].map(|range| Mapping { range, ..mapping.clone() }));
        } else {
            separated.push(mapping.clone());
        }
    }
    separated
}

fn mapped_size([before, size]: [u64; 2]) -> Option<u64> {
    (before == 0 && size & 0xfff == IS_MAPPED && size >= SMALLEST_MAPPED).then_some(size & !FLAGS)
}

/// What look like chunks with a mapping to themselves. The kernel merges such mappings.
pub fn mapped_chunks(copy: &ProcessCopy, mapping: &Mapping) -> Vec<Chunk> {
    let mut chunks: Vec<Chunk> = Vec::new();
    for (start, head) in copy.memory.page_heads(mapping.range.clone()) {
        if let Some(size) = mapped_size(head).filter(|&size| size <= mapping.range.end - start)
            && chunks.last().is_none_or(|last| last.range.end <= start)
        {
            chunks.push(Chunk { range: start..start + size, state: State::Mapped });
        }
    }
    chunks
}

/// Whether the block at `address` has the header of a chunk with a mapping to itself.
pub fn is_mapped(memory: &Memory, address: u64) -> bool {
    let head = |back: u64| memory.word(address.wrapping_sub(back));
    head(HEADER).zip(head(8)).is_some_and(|(before, size)| {
        before.wrapping_add(size) & 0xfff == IS_MAPPED
            && address.wrapping_sub(HEADER).wrapping_sub(before) & 0xfff == 0
    })
}

impl<'a> Malloc<'a> {
    /// `None` if glibc's `malloc` has never been called, or is not of a known shape.
    pub fn find(copy: &'a ProcessCopy) -> Option<Self> {
        let memory = &copy.memory;
        let libraries = copy.modules.iter().filter(|module| module.role == Role::CLibrary);
        let (arenas, bins_offset) = (libraries.flat_map(|module| module.data()))
            .flat_map(|data| memory.words(data))
            .filter(|&(address, word)| word == address.wrapping_sub(HEADER))
            .find_map(|(last_bin, _)| arenas(memory, last_bin.checked_sub(16 * (BINS - 1))?))?;
        let mut malloc = Self {
            memory,
            main_arena: arenas[0]..arenas[0] + bins_offset + ARENA_END,
            heaps: Vec::new(),
            is_whole: true,
            cached: Vec::new(),
        };
        for (index, &arena) in arenas.iter().enumerate() {
            let bins = arena + bins_offset;
            let found = match index {
                0 => malloc.add_main_heap(arena, bins),
                _ => malloc.add_heaps(arena, bins),
            };
            malloc.is_whole &= found.is_some();
        }
        malloc.heaps.sort_by_key(|heap| heap.range.start);
        malloc.heaps.dedup_by(|next, last| next.range.start < last.range.end);

        let mut cached = Vec::new();
        for arena in arenas.iter().filter(|_| bins_offset > FAST_BINS_BEFORE) {
            for index in 0..FAST_BINS {
                let head = memory.word(arena + bins_offset - FAST_BINS_BEFORE + 8 * index);
                cached.extend(malloc.list(head.unwrap_or(0), 0, Some(SMALLEST_CHUNK + 16 * index)));
            }
        }
        for chunk in malloc.chunks(|_| None).filter(|chunk| chunk.state == State::InUse) {
            cached.extend(malloc.thread_cache(chunk.range).into_iter().flatten());
        }
        cached.sort_unstable();
        Some(Self { cached, ..malloc })
    }

    fn add_main_heap(&mut self, arena: u64, bins: u64) -> Option<()> {
        let (top, size) = (self.word(bins - TOP_BEFORE)?, self.word(bins + SYSTEM_BYTES)?);
        if size == 0 {
            return Some(());
        }
        let end = top.checked_add(self.size_at(top)?)?;
        let start = end.checked_sub(size)?;
        (self.word(arena)? & NOT_CONTIGUOUS == 0 && start <= top).then_some(())?;
        self.heaps.push(Heap { range: start..end, chunks: start.next_multiple_of(16)..top });
        Some(())
    }

    /// Each heap starts with its arena, the heap before, its size and its writable size.
    fn add_heaps(&mut self, arena: u64, bins: u64) -> Option<()> {
        let first = arena & !(HEAP_LIMIT - 1);
        let mut top = Some(self.word(bins - TOP_BEFORE)?);
        let mut heap = top? & !(HEAP_LIMIT - 1);
        while self.word(heap)? == arena && self.heaps.len() < MOST_ARENAS {
            let start = if heap == first { bins + ARENA_END } else { heap + (arena - first) };
            // A heap that has no top ends with an empty header.
            let end = heap + self.word(heap + 16)?.min(HEAP_LIMIT);
            self.heaps.push(Heap {
                range: heap..heap + self.word(heap + 24)?.min(HEAP_LIMIT),
                chunks: start.next_multiple_of(16)..top.take().unwrap_or(end - HEADER),
            });
            if heap == first {
                return Some(());
            }
            heap = self.word(heap + 8)?;
        }
        None
    }

    /// The chunks of all heaps, in the order of their addresses. Where the walk loses its way,
    /// `next_block` may know the address of a later block.
    pub fn chunks(
        &self,
        next_block: impl Fn(u64) -> Option<u64> + Copy,
    ) -> impl Iterator<Item = Chunk> {
        self.heaps.iter().flat_map(move |heap| {
            let (mut at, end) = (heap.chunks.start, heap.chunks.end);
            std::iter::from_fn(move || {
                let chunk = (at < end).then(|| self.chunk_at(at, end))?.unwrap_or_else(|| {
                    let next = next_block(at + HEADER + 16).map_or(end, |block| block - HEADER);
                    Chunk { range: at..next.min(end), state: State::Unreadable }
                });
                at = chunk.range.end;
                Some(chunk)
            })
        })
    }

    fn chunk_at(&self, start: u64, limit: u64) -> Option<Chunk> {
        let size = self.size_at(start).filter(|&size| size % 16 == 0 && size <= limit - start)?;
        let (range, next) = (start..start + size, self.word(start + size + 8)?);
        if size > 0 && range.end == limit && next & !FLAGS == 0 {
            // The fence at the end of a heap.
            return Some(Chunk { range, state: State::Free });
        }
        let in_use = next & PREVIOUS_IN_USE != 0 && self.cached.binary_search(&start).is_err();
        let state = if in_use { State::InUse } else { State::Free };
        (size >= SMALLEST_CHUNK).then_some(Chunk { range, state })
    }

    /// If `chunk` is a thread's cache and not empty: itself and the chunks in it.
    fn thread_cache(&self, chunk: Range<u64>) -> Option<Vec<u64>> {
        let &(_, width, lists) = THREAD_CACHES.iter().find(|it| it.0 == chunk.end - chunk.start)?;
        let counts = self.memory.bytes(chunk.start + HEADER, (width * lists) as usize)?;
        let (mut chunks, mut counted) = (vec![chunk.start], false);
        for (index, count) in (0..).zip(counts.chunks(width as usize)) {
            let head = self.word(chunk.start + HEADER + width * lists + 8 * index)?;
            if head != 0 {
                let size = (index < EXACT_LISTS).then_some(SMALLEST_CHUNK + 16 * index);
                let before = chunks.len();
                chunks.extend(self.list(head, HEADER, size));
                (chunks.len() > before).then_some(())?;
                counted |= count.iter().any(|&byte| byte != 0);
            }
        }
        counted.then_some(chunks)
    }

    /// The chunks of a singly linked list, whose links point `offset` bytes into them.
    fn list(&self, head: u64, offset: u64, size: Option<u64>) -> impl Iterator<Item = u64> {
        let member = move |link: u64| {
            let chunk =
                link.checked_sub(offset).filter(|&chunk| chunk % 16 == 0 && self.holds(chunk))?;
            (size.is_none() || self.size_at(chunk) == size).then_some(chunk)
        };
        // A double free closes the list to a ring, which comes back to a mark that moves ever less often.
        let (mut mark, mut steps) = (0, 0u64);
        std::iter::successors(member(head), move |&chunk| {
            steps += 1;
            if steps.is_power_of_two() {
                mark = chunk;
            }
            let link = self.word(chunk + HEADER)?;
            // From glibc 2.32, a link is mixed with its own address.
            member(link ^ (chunk + HEADER) >> 12).or_else(|| member(link)).filter(|&it| it != mark)
        })
    }

    /// Whether `address` lies in one of the heaps.
    pub fn holds(&self, address: u64) -> bool {
        let heap = self.heaps.get(self.heaps.partition_point(|heap| heap.range.end <= address));
        heap.is_some_and(|heap| heap.range.contains(&address))
    }

    fn size_at(&self, chunk: u64) -> Option<u64> {
        Some(self.word(chunk.checked_add(8)?)? & !FLAGS)
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.memory.word(address)
    }
}

/// If the main arena has its bins at `bins`: all arenas, that one first, and their bins' offset.
fn arenas(memory: &Memory, bins: u64) -> Option<(Vec<u64>, u64)> {
    // An empty bin points at itself twice, as if it were a chunk. The last bin is never used.
    let is_bin = |bin: u64| {
        let (itself, links) =
            (bin.wrapping_sub(HEADER), memory.word(bin).zip(memory.word(bin + 8)));
        links.is_some_and(|(a, b)| a != 0 && b != 0 && (a == itself || a % 16 == 0))
    };
    (0..BINS).all(|index| is_bin(bins + 16 * index)).then_some(())?;
    BINS_OFFSETS.into_iter().find_map(|offset| {
        let mut arenas = vec![bins.checked_sub(offset)?];
        while arenas.len() < MOST_ARENAS {
            match memory.word(arenas.last()?.checked_add(offset + NEXT_ARENA)?)? {
                next if next == arenas[0] => return Some((arenas, offset)),
                next => arenas.push(next),
            }
        }
        None
    })
}
