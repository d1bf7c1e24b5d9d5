//! Times, amounts of memory and histogram classes.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::{Deserialize, Serialize};

/// Nanoseconds since recording began.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(pub u64);

impl Time {
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    pub const fn millis(self) -> u64 {
        self.0 / 1_000_000
    }
}

/// From `start` up to, but not including, `end`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

/// Some blocks and their requested bytes. In a sampled trace both are already scaled.
///
/// Arithmetic wraps: a difference may be negative on its way to a sum, and a hostile trace must
/// not cause a panic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

impl Amount {
    pub const ZERO: Self = Self { count: 0, bytes: 0 };
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.wrapping_add(other.count),
            bytes: self.bytes.wrapping_add(other.bytes),
        }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            count: self.count.wrapping_sub(other.count),
            bytes: self.bytes.wrapping_sub(other.bytes),
        }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Amount {
    fn sum<Amounts: Iterator<Item = Self>>(amounts: Amounts) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Size class `n` holds the sizes above 2^(n-1) and up to 2^n. Class 0 holds 0 and 1, and the last
/// class everything larger.
pub const SIZE_CLASSES: usize = 40;

pub fn size_class(size: u64) -> usize {
    ((u64::BITS - size.saturating_sub(1).leading_zeros()) as usize).min(SIZE_CLASSES - 1)
}

/// Lifetime class `n` holds the lifetimes below `LIFETIME_LIMITS[n]` nanoseconds that no earlier
/// class holds: 100 µs, 1 ms, 10 ms, 100 ms, 1 s, 10 s, a minute, 10 minutes, an hour, a day, more.
///
/// Finer classes would mostly measure the cost of tracing.
pub const LIFETIME_LIMITS: [u64; 11] = {
    const SECOND: u64 = 1_000_000_000;
    [
        SECOND / 10_000,
        SECOND / 1000,
        SECOND / 100,
        SECOND / 10,
        SECOND,
        10 * SECOND,
        60 * SECOND,
        600 * SECOND,
        3600 * SECOND,
        86_400 * SECOND,
        u64::MAX,
    ]
};

pub fn lifetime_class(nanos: u64) -> usize {
    LIFETIME_LIMITS.iter().position(|&limit| nanos < limit).unwrap_or(LIFETIME_LIMITS.len() - 1)
}
