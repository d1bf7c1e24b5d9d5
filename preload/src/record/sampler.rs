//! Poisson sampling by bytes: each thread counts down a random distance to its next sampled byte.
//! An allocation covers its size and one byte more.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::session::current_session;
use crate::sys::{Countdown, local};

/// Gives each thread another seed.
static SEEDS: AtomicU64 = AtomicU64::new(0);

/// The fast path: true, and the block is counted, if it is surely not sampled.
#[inline(always)]
pub fn skips(size: usize) -> bool {
    let near = &local().countdown.near;
    let skips = size < near.get();
    if skips {
        near.set(near.get() - size - 1);
    }
    skips
}

/// Counts the block, and returns whether it is sampled.
pub fn takes(size: usize) -> bool {
    let Some(session) = current_session() else { return false };
    let Countdown { near, far, random } = &local().countdown;
    let mean = session.sample_bytes as usize;
    let draw = || {
        // An even step keeps the state odd, and so away from 0.
        random.set(random.get().wrapping_add(GOLDEN_RATIO << 1));
        ((minus_ln(mix(random.get()) | 1) * mean as u128) >> 64) as usize
    };
    let mut distance = near.get() + far.get();
    if random.get() == 0 {
        let seed = if session.seed == 0 { session.clock.now() } else { session.seed };
        random.set(mix(mix(seed).wrapping_add(SEEDS.fetch_add(1, Relaxed))) | 1);
        distance = draw();
    }
    let rest = distance.checked_sub(size.saturating_add(1)).filter(|_| size < mean);
    // The distribution has no memory, so the distance may be drawn afresh after any block.
    distance = rest.unwrap_or_else(draw);
    near.set(distance.min(mean));
    far.set(distance - distance.min(mean));
    rest.is_none()
}

/// A forked child must not repeat its parent's choices.
pub fn restart() {
    local().countdown.near.set(0);
    local().countdown.random.set(0);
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
