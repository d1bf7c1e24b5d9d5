//! Finds the arenas and their heaps in a stopped process, so that its copy can have all of them.
//!
//! Each loaded libc has a main arena among its variables, whose heap grows with `sbrk`. Where it can't,
//! the heap is scattered over mappings that nothing lists. Every other arena has a chain of aligned
//! heaps, and lies in the first of them.

use std::ops::Range;

use object::elf::PF_W;

use super::chunk::{FLAGS, HEADER, PAGE};
use super::totals::{Totals, word};
use crate::process::{LoadedModule, Memory};

/// A heap is aligned to its largest size: 64 MiB, or up to glibc 2.42 four huge pages if it uses those.
pub const SMALLEST_HEAP_LIMIT: u64 = 8 << 20;
const LARGEST_HEAP_LIMIT: u64 = 4 << 30;
/// How far an arena is from the start of its first heap: before glibc 2.35, and since.
const HEAP_HEADERS: [u64; 2] = [32, 48];

// An arena, counted from its bins.
pub const BINS: u64 = 127;
const FAST_BINS_BEFORE: u64 = 96;
const TOP_BEFORE: u64 = 16;
const NEXT_ARENA: u64 = 2048;
const SYSTEM_BYTES: u64 = 2072;
pub const ARENA_END: u64 = 2088;
/// Where an arena has its bins: from glibc 2.27, before that, and from 2.43, which has no fast bins.
pub const BINS_OFFSETS: [u64; 3] = [112, 104, 24];
const NOT_CONTIGUOUS: u64 = 2 << 32;

const MOST_ARENAS: usize = 1 << 16;
const MOST_HEAPS: usize = 1 << 20;
/// A statically linked program has its own variables among libc's.
const MOST_VARIABLES: u64 = 256 << 20;

/// The arenas of all libcs that a process has loaded.
#[derive(Default)]
pub struct Arenas {
    /// Among libc's variables. Empty if `malloc` has never been called, or is not of a known shape.
    pub main: Vec<Range<u64>>,
    /// In the order of their addresses.
    pub heaps: Vec<Region>,
    pub scattered: Vec<Scattered>,
    /// Where the heads of each arena's fast bins lie.
    pub fast_bins: Vec<u64>,
    /// The number and bytes of the chunks with a mapping to themselves, if known.
    pub mapped: Option<(u64, u64)>,
    /// Some heap of an arena was not found.
    pub lacks_heaps: bool,
    /// The heaps of an arena are not as large as it says, as may be in the middle of a call.
    pub has_wrong_total: bool,
    /// libc's variables could not be read, so the heaps were found without their arenas.
    pub is_without_variables: bool,
    /// Where a statically linked program has the pointer to a thread's cache, among its thread-locals.
    pub cache_pointer: Option<Range<u64>>,
}

/// One heap of an arena, or one segment of a scattered heap.
#[derive(Clone)]
pub struct Region {
    /// All that it has taken from the system.
    pub range: Range<u64>,
    /// Its chunks, but for the top one.
    pub chunks: Range<u64>,
}

/// A main arena that is not contiguous.
pub struct Scattered {
    pub first_break: u64,
    pub top: u64,
    pub bytes: u64,
}

/// The writable length of the heap at `start`, if these are the first words of one.
pub fn heap_length(start: u64, [arena, previous, size, writable]: [u64; 4]) -> Option<u64> {
    let is_first = arena - arena % PAGE == start;
    (HEAP_HEADERS.contains(&(arena % SMALLEST_HEAP_LIMIT))
        && previous.is_multiple_of(SMALLEST_HEAP_LIMIT)
        && is_first == (previous == 0)
        && (PAGE..=writable).contains(&size)
        && writable <= LARGEST_HEAP_LIMIT)
        .then_some(writable)
}

impl Arenas {
    pub fn find(memory: &dyn Memory, modules: &[LoadedModule]) -> Self {
        let mut arenas = Self { mapped: Some((0, 0)), ..Self::default() };
        for module in modules.iter().filter(|module| module.has_c_library()) {
            for segment in module.segments.iter().filter(|it| it.flags.contains(PF_W)) {
                let start = segment.range.start.next_multiple_of(8);
                let buffer =
                    |end: u64| vec![0; end.saturating_sub(start).min(MOST_VARIABLES) as usize];
                let in_file = segment.file_range.end - segment.file_range.start;
                let initialized = segment.range.start.saturating_add(in_file);
                let mut data =
                    buffer(if module.is_static { initialized } else { segment.range.end });
                _ = memory.read(start, &mut data);
                let Some((ring, offset)) = arenas_among(memory, start, &data) else { continue };
                let mut initial = buffer(initialized);
                _ = module.read(start, &mut initial);
                arenas.add(memory, &ring, offset, Totals::find(&data, &initial));
            }
        }
        arenas.heaps.sort_by_key(|heap| heap.range.start);
        let count = arenas.heaps.len();
        arenas.heaps.dedup_by(|next, last| next.range.start < last.range.end);
        arenas.lacks_heaps |= arenas.heaps.len() < count;
        arenas
    }

    /// Adds the arenas of one libc, which have their bins at `offset`.
    fn add(&mut self, memory: &dyn Memory, ring: &[u64], offset: u64, totals: Option<Totals>) {
        self.main.push(ring[0]..ring[0] + offset + ARENA_END);
        self.mapped = self.mapped.zip(totals).map(|((count, bytes), it)| {
            (count + it.mapped_count, bytes.saturating_add(it.mapped_bytes))
        });
        for (index, &arena) in ring.iter().enumerate() {
            let bins = arena + offset;
            self.fast_bins.extend((offset > FAST_BINS_BEFORE).then(|| bins - FAST_BINS_BEFORE));
            let fields = memory.word(bins - TOP_BEFORE).zip(memory.word(bins + SYSTEM_BYTES));
            let adds_up = fields.and_then(|(top, bytes)| match index {
                0 => self.add_main_heap(memory, arena, top, bytes, totals.map(|it| it.first_break)),
                _ => Some(self.add_heaps(memory, arena..bins + ARENA_END, top)? == bytes),
            });
            self.lacks_heaps |= adds_up.is_none();
            self.has_wrong_total |= adds_up == Some(false);
        }
    }

    /// Returns whether it has the `bytes` that its arena says.
    fn add_main_heap(
        &mut self,
        memory: &dyn Memory,
        arena: u64,
        top: u64,
        bytes: u64,
        first_break: Option<u64>,
    ) -> Option<bool> {
        if bytes == 0 {
            return Some(true);
        }
        if memory.word(arena)? & NOT_CONTIGUOUS != 0 {
            self.scattered.push(Scattered { first_break: first_break.unwrap_or(0), top, bytes });
            return Some(true);
        }
        let top_end = top.checked_add(memory.word(top.checked_add(8)?)? & !FLAGS);
        let start = first_break.or_else(|| top_end?.checked_sub(bytes))?;
        let end = start.checked_add(bytes)?;
        (start..end).contains(&top).then_some(())?;
        self.heaps.push(Region { range: start..end, chunks: start.next_multiple_of(16)..top });
        Some(top_end == Some(end))
    }

    /// Each heap starts with its arena, the heap before, its size and its writable size. Returns the
    /// sum of the sizes.
    fn add_heaps(&mut self, memory: &dyn Memory, arena: Range<u64>, top: u64) -> Option<u64> {
        let header = |heap: u64| {
            let words = memory.fields(heap).filter(|words| words[0] == arena.start)?;
            heap_length(heap, words).map(|_| words)
        };
        let limits = SMALLEST_HEAP_LIMIT.ilog2()..=LARGEST_HEAP_LIMIT.ilog2();
        let mut heap = (limits.map(|bits| top >> bits << bits))
            .find(|&heap| header(heap).is_some_and(|[.., writable]| top - heap < writable))?;
        let (mut top, mut sum) = (Some(top), 0);
        while heap != 0 {
            let [_, previous, size, writable] =
                header(heap).filter(|_| self.heaps.len() < MOST_HEAPS)?;
            let start = if previous == 0 { arena.end } else { heap + arena.start % PAGE };
            // A heap that has no top ends with an empty header.
            let chunks = start.next_multiple_of(16)..top.take().unwrap_or(heap + size - HEADER);
            self.heaps.push(Region { range: heap..heap + writable, chunks });
            (heap, sum) = (previous, sum + size);
        }
        Some(sum)
    }
}

/// If `data`, which lies at `start`, has a main arena: all arenas, that one first, and the offset
/// of their bins.
fn arenas_among(memory: &dyn Memory, start: u64, data: &[u8]) -> Option<(Vec<u64>, u64)> {
    let field = |address: u64| word(data, address.checked_sub(start)? as usize);
    // An empty bin points at itself twice, as if it were a chunk. The last bin is never used.
    let is_empty = |bin: u64| field(bin) == Some(bin.wrapping_sub(HEADER));
    let is_bin = |bin: u64| {
        let links = field(bin).zip(field(bin + 8));
        links.is_some_and(|(a, b)| a != 0 && b != 0 && (is_empty(bin) || a % 16 == 0))
    };
    let last_bins = (start..start + data.len() as u64).step_by(8).filter(|&it| is_empty(it));
    (last_bins.filter_map(|last| last.checked_sub(16 * (BINS - 1))))
        .filter(|bins| (0..BINS).all(|index| is_bin(bins + 16 * index)))
        .find_map(|bins| BINS_OFFSETS.iter().find_map(|&it| Some((ring(memory, bins, it)?, it))))
}

/// The arenas are linked in a ring.
fn ring(memory: &dyn Memory, bins: u64, offset: u64) -> Option<Vec<u64>> {
    let mut ring = vec![bins.checked_sub(offset)?];
    while ring.len() < MOST_ARENAS {
        match memory.word(ring.last()? + offset + NEXT_ARENA)? {
            next if next == ring[0] => return Some(ring),
            next if HEAP_HEADERS.contains(&(next % SMALLEST_HEAP_LIMIT)) => ring.push(next),
            _ => break,
        }
    }
    None
}
