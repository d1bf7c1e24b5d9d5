//! Times, amounts of memory and histogram classes.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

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

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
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

impl Span {
    /// The shortest span that covers both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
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

    /// What a recorded block stands for. `mean` is the distance between samples, or 0.
    #[inline(always)]
    pub fn of_block(size: u64, born: Time, mean: u64) -> Self {
        if size >= mean {
            Self { count: 1, bytes: size }
        } else {
            Self::of_sample(size, born, mean)
        }
    }

    /// The blocks and bytes that one sampled block smaller than `mean` stands for. A hash of the
    /// time of birth rounds them up or down, so the estimate is unbiased and is the same each time.
    #[inline(never)]
    fn of_sample(size: u64, born: Time, mean: u64) -> Self {
        let weight = 1.0 / Self::sampling_chance(size, mean);
        let mix = |bits: u64| (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let dither = (mix(mix(born.0)) >> 11) as f64 / (1u64 << 53) as f64;
        Self { count: (weight + dither) as u64, bytes: (weight * size as f64 + dither) as u64 }
    }

    /// The chance that the library records such a block. Each of its bytes, and one more so that
    /// empty blocks count, is picked with the same chance.
    pub fn sampling_chance(size: u64, mean: u64) -> f64 {
        -(-((size + 1) as f64) / mean as f64).exp_m1()
    }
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

/// Without a branch, which would be hard to predict: no two limits lie between neighbouring powers of 2.
#[inline(always)]
pub fn lifetime_class(nanos: u64) -> usize {
    const OF_POWER: [u8; 64] = {
        let (mut classes, mut power, mut class) = ([0; 64], 0, 0);
        while power < 64 {
            class += (1 << power >= LIFETIME_LIMITS[class]) as usize;
            classes[power] = class as u8;
            power += 1;
        }
        classes
    };
    let class = usize::from(OF_POWER[(nanos | 1).ilog2() as usize]);
    class + usize::from(nanos.min(u64::MAX - 1) >= LIFETIME_LIMITS[class])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_is_in_the_first_class_whose_limit_it_is_below() {
        let edges = (0..64).map(|power| 1 << power).chain(LIFETIME_LIMITS);
        for nanos in edges.flat_map(|edge: u64| [edge - 1, edge]) {
            let class = LIFETIME_LIMITS.iter().position(|&limit| nanos < limit);
            assert_eq!(lifetime_class(nanos), class.unwrap_or(10), "{nanos}");
        }
    }
}
