//! Stamps, which put the events of all threads and processes in one order.
//!
//! A free is published before the real free, and an allocation before the hook returns. So if one
//! event depends on another, the other was published before this one was stamped. The collector
//! starts a pass with [`Clock::now`], then reads every ring's head, and applies only what is stamped
//! before that moment: whatever such an event depends on is then visible, and has a lower stamp.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::arch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Clock {
    /// The processor's cycle counter, where the kernel trusts it to agree across cores.
    Cycles,
    /// `CLOCK_MONOTONIC`, made strictly increasing within a process by a shared counter.
    Monotonic,
}

impl Clock {
    /// The best clock, given the kernel's current clock source.
    pub fn for_source(source: &str) -> Self {
        if arch::CYCLE_CLOCK_SOURCE == Some(source) { Self::Cycles } else { Self::Monotonic }
    }

    /// Stamps an event. `last` is the process's counter. A process's only thread passes `alone`,
    /// and saves the fence: its ring is in order anyway.
    #[inline(always)]
    pub fn stamp(self, alone: bool, last: impl FnOnce() -> &'static AtomicU64) -> u64 {
        match self {
            Self::Cycles => {
                if !alone {
                    arch::instruction_fence();
                }
                arch::cycles()
            }
            Self::Monotonic => increasing(last()),
        }
    }

    /// The time now, read after all earlier and before all later loads.
    pub fn now(self) -> u64 {
        arch::instruction_fence();
        let now = match self {
            Self::Cycles => arch::cycles(),
            Self::Monotonic => monotonic_nanos(),
        };
        arch::instruction_fence();
        now
    }
}

#[inline(never)]
fn increasing(last: &AtomicU64) -> u64 {
    if arch::CLOCK_NEEDS_FENCE {
        arch::instruction_fence();
    }
    let now = monotonic_nanos();
    let next = |last: u64| now.max(last.wrapping_add(1));
    let (Ok(previous) | Err(previous)) =
        last.fetch_update(Ordering::AcqRel, Ordering::Acquire, |last| Some(next(last)));
    next(previous)
}

pub fn monotonic_nanos() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable. With this clock the call can't fail.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
