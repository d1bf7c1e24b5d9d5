//! Turns stamps into times. Each pass reads both clocks, and the stamps between two passes are
//! interpolated, so the rate of the cycle counter never needs to be known.

use heaptrace_shared::clock::{Clock, monotonic_nanos};

use crate::trace::Time;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub stamp: u64,
    pub time: Time,
}

#[derive(Clone, Copy)]
pub struct Timebase {
    pub clock: Clock,
    start_nanos: u64,
    pub previous: Reading,
    /// This pass applies the events stamped below it.
    pub cutoff: Reading,
    /// Nanoseconds per tick, times 2^32.
    rate: u64,
}

impl Timebase {
    pub fn start(clock: Clock) -> Self {
        let now = Reading { stamp: clock.now(), time: Time(0) };
        Self { clock, start_nanos: monotonic_nanos(), previous: now, cutoff: now, rate: 0 }
    }

    pub fn now(&self) -> Time {
        Time(monotonic_nanos() - self.start_nanos)
    }

    pub fn next_cutoff(&mut self) {
        self.previous = self.cutoff;
        self.cutoff = Reading { stamp: self.clock.now(), time: self.now() };
        // The counter may start again after a suspend.
        self.previous.stamp = self.previous.stamp.min(self.cutoff.stamp);
        let nanos = u128::from(self.cutoff.time.0 - self.previous.time.0);
        self.rate =
            ((nanos << 32) / u128::from(self.cutoff.stamp - self.previous.stamp).max(1)) as u64;
    }

    /// For a stamp up to the cutoff. One that was published late gets the previous cutoff's time.
    #[inline(always)]
    pub fn time_of(&self, stamp: u64) -> Time {
        let ticks = stamp.saturating_sub(self.previous.stamp);
        Time(self.previous.time.0 + ((u128::from(ticks) * u128::from(self.rate)) >> 32) as u64)
    }

    /// Whether a published stamp can't be real. The margin is about a second in either clock.
    pub fn is_in_the_future(&self, stamp: u64) -> bool {
        stamp.saturating_sub(self.clock.now()) > 1 << 31
    }
}
