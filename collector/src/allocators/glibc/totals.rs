//! What `malloc` counts for all of its arenas together, in its `struct malloc_par`.
//!
//! ```text
//! mmap_threshold, arena_test, arena_max, (from 2.35: huge pages), n_mmaps, n_mmaps_max,
//! max_n_mmaps, no_dyn_threshold, mmapped_mem, max_mmapped_mem, sbrk_base
//! ```

use std::ops::RangeInclusive;

// The settings by which it is recognised.
const MMAP_THRESHOLDS: RangeInclusive<u64> = 128 << 10..=32 << 20;
const ARENA_TEST: u64 = 8;
const MOST_MAPPED: u32 = 65536;
/// How far `n_mmaps_max` may be from `arena_test`.
const DISTANCES: RangeInclusive<usize> = 20..=64;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub mapped_count: u64,
    pub mapped_bytes: u64,
    /// Where the main heap began. 0 if it has not.
    pub first_break: u64,
}

impl Totals {
    /// `data` are libc's variables. `initial` are the same as its file has them, before the program
    /// could change a setting.
    pub fn find(data: &[u8], initial: &[u8]) -> Option<Self> {
        let mmaps_max = find_mmaps_max(initial).or_else(|| find_mmaps_max(data))?;
        let (count, most) = (half_word(data, mmaps_max - 4)?, half_word(data, mmaps_max + 4)?);
        let bytes = (mmaps_max + 12).next_multiple_of(8);
        (count <= most).then_some(Self {
            mapped_count: count.into(),
            mapped_bytes: word(data, bytes)?,
            first_break: word(data, bytes + 16)?,
        })
    }
}

fn find_mmaps_max(data: &[u8]) -> Option<usize> {
    let is_arena_test = |&at: &usize| {
        word(data, at) == Some(ARENA_TEST)
            && word(data, at - 8).is_some_and(|it| MMAP_THRESHOLDS.contains(&it))
    };
    let places = (8..data.len()).step_by(8).filter(is_arena_test);
    (places.flat_map(|at| DISTANCES.step_by(4).map(move |distance| at + distance)))
        .find(|&at| half_word(data, at) == Some(MOST_MAPPED))
}

pub fn word(data: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*data.get(at..)?.first_chunk()?))
}

fn half_word(data: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*data.get(at..)?.first_chunk()?))
}
