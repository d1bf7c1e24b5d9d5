//! Poisson sampling by bytes, and the set of sampled blocks that `free` consults.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use crate::process;

/// A thread's distance to its next sampled byte. An allocation covers its size and one byte more.
#[repr(C)]
pub struct Countdown {
    /// Never above the mean distance, so that a larger block always gets a closer look.
    near: Cell<usize>,
    /// The rest of the distance.
    far: Cell<usize>,
    /// 0 until the first distance has been drawn.
    random: Cell<u64>,
}

/// Gives each thread another seed.
static SEEDS: AtomicU64 = AtomicU64::new(0);

impl Countdown {
    /// Counts the block if it is surely not sampled.
    #[inline(always)]
    pub fn passes(&self, size: usize) -> bool {
        let passes = size < self.near.get();
        if passes {
            self.near.set(self.near.get() - size - 1);
        }
        passes
    }

    pub fn takes(&self, size: usize) -> bool {
        let Some(session) = process::session() else { return false };
        let mean = session.sample_bytes as usize;
        if self.random.get() == 0 {
            let seed = if session.seed == 0 { session.clock.now() } else { session.seed };
            self.random.set(mix(mix(seed).wrapping_add(SEEDS.fetch_add(1, Relaxed))) | 1);
            self.set(self.draw(mean), mean);
        }
        let rest = (self.near.get() + self.far.get())
            .checked_sub(size.saturating_add(1))
            .filter(|_| size < mean);
        // The distance has no memory, so it may be drawn afresh after any block.
        self.set(rest.unwrap_or_else(|| self.draw(mean)), mean);
        rest.is_none()
    }

    /// A forked child must not repeat its parent's choices.
    pub fn restart(&self) {
        self.set(0, 0);
        self.random.set(0);
    }

    fn set(&self, distance: usize, mean: usize) {
        self.near.set(distance.min(mean));
        self.far.set(distance - self.near.get());
    }

    fn draw(&self, mean: usize) -> usize {
        // An even step keeps the state odd, and so away from 0.
        self.random.set(self.random.get().wrapping_add(GOLDEN_RATIO << 1));
        ((minus_ln(mix(self.random.get()) | 1) * mean as u128) >> 64) as usize
    }
}

/// -ln(`fraction` / 2^64), times 2^64. Floating point would raise the program's flags, or its traps.
fn minus_ln(fraction: u64) -> u128 {
    const LN_2: u128 = (std::f64::consts::LN_2 * (1u64 << 32) as f64) as u128;
    let zeros = fraction.leading_zeros();
    // From 1 to 2, with 31 bits after the point. Each squaring gives one bit of its logarithm.
    let mut mantissa = fraction << zeros >> 32;
    let mut minus_log2 = u64::from(zeros + 1) << 32;
    for bit in (8..32).rev() {
        let square = mantissa * mantissa;
        let doubled = square >> 63;
        mantissa = square >> (31 + doubled);
        minus_log2 -= doubled << bit;
    }
    u128::from(minus_log2) * LN_2
}

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function.
fn mix(state: u64) -> u64 {
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

const CELLS: usize = 1 << 16;
const CELLS_PER_ROW: usize = 4;

/// How many sampled blocks hash to each cell. Most frees stop here.
pub static COUNTS: [AtomicU8; CELLS] = [const { AtomicU8::new(0) }; CELLS];
/// The blocks themselves.
static ROWS: [[AtomicUsize; 8]; CELLS / CELLS_PER_ROW] =
    [const { [const { AtomicUsize::new(0) }; 8] }; CELLS / CELLS_PER_ROW];
/// A count's mark, for good, that its row was full. Every free of that cell is then recorded, and
/// the collector ignores those that it does not know.
const OVERFLOWED: u8 = 0x80;

pub const CELL_FACTOR: u32 = (GOLDEN_RATIO >> 32) as u32;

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

/// Makes `free` take a closer look at this address, for good.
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
