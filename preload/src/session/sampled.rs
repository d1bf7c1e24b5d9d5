//! The set of sampled blocks, by which `free` learns from one byte that it has nothing to record.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

const CELLS: usize = 1 << 16;
const CELLS_PER_ROW: usize = 4;

/// How many sampled blocks hash to each cell. Most frees stop here.
pub static COUNTS: [AtomicU8; CELLS] = [const { AtomicU8::new(0) }; CELLS];
/// The blocks themselves.
static ROWS: [[AtomicUsize; 8]; CELLS / CELLS_PER_ROW] =
    [const { [const { AtomicUsize::new(0) }; 8] }; CELLS / CELLS_PER_ROW];
/// Set in a count, for good, once its row was full. Every free of that cell is then recorded, and
/// the collector ignores those that it does not know.
const OVERFLOWED: u8 = 0x80;

/// 2^32 divided by the golden ratio.
pub const CELL_FACTOR: u32 = 0x9e37_79b9;

#[inline(always)]
fn cell(address: usize) -> usize {
    ((address as u32).wrapping_mul(CELL_FACTOR) >> 16) as usize
}

#[inline(always)]
pub fn may_hold(address: usize) -> bool {
    COUNTS[cell(address)].load(Relaxed) != 0
}

#[inline(never)]
pub fn insert(address: usize) {
    if replace(address, 0, address) {
        COUNTS[cell(address)].fetch_add(1, Relaxed);
    } else {
        watch(address);
    }
}

/// Makes `free` take the slow path for this address, for good.
pub fn watch(address: usize) {
    COUNTS[cell(address)].fetch_or(OVERFLOWED, Relaxed);
}

/// Whether the block may have been sampled.
pub fn remove(address: usize) -> bool {
    let count = &COUNTS[cell(address)];
    let held = may_hold(address) && replace(address, address, 0);
    if held {
        count.fetch_sub(1, Relaxed);
    }
    held || count.load(Relaxed) & OVERFLOWED != 0
}

fn replace(address: usize, old: usize, new: usize) -> bool {
    let mut row = ROWS[cell(address) / CELLS_PER_ROW].iter();
    row.any(|slot| {
        slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    })
}
