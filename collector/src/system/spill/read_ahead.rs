//! Decides whether the kernel reads ahead in the mapped files.
//!
//! A pass in order is many times faster if it does. A search that jumps about is hundreds of times
//! slower, as each jump reads megabytes and pushes other pages out. Nothing tells which of the two a
//! thread is doing. So while it waits for the disk, it tries the other way now and then, and keeps
//! the one in which it gets more work done.

use std::time::{Duration, Instant};

use super::usage::{Traffic, user_time};

/// Long enough for the kernel's count of CPU time, which goes by ticks.
const ROUND: Duration = Duration::from_millis(200);
/// The most rounds between two trials.
const LONGEST_REST: u32 = 8;
/// A thread that works for this share of its time has little to gain.
const BUSY: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct ReadAhead {
    is_on: bool,
    began: Instant,
    /// The thread's CPU time and the bytes read, when the round began.
    worked: Duration,
    read: usize,
    /// During a trial, the share of work in the round before it.
    to_beat: Option<f64>,
    rest: u32,
    rested: u32,
}

impl ReadAhead {
    pub fn new(is_on: bool) -> Self {
        let (began, worked, read) = (Instant::now(), user_time(), Traffic::now().read);
        Self { is_on, began, worked, read, to_beat: None, rest: 0, rested: 0 }
    }

    /// Leaves out a wait that has nothing to do with reading.
    pub fn skip(&mut self, wait: Duration) {
        self.began += wait;
    }

    /// Returns whether to read ahead, if that changes.
    pub fn update(&mut self) -> Option<bool> {
        let length = Some(self.began.elapsed()).filter(|&it| it >= ROUND)?;
        let old = std::mem::replace(self, Self { rest: self.rest, ..Self::new(self.is_on) });
        let share = self.worked.saturating_sub(old.worked).div_duration_f64(length);
        if let Some(before) = old.to_beat {
            let (on, off) = if self.is_on { (share, before) } else { (before, share) };
            // Where hardly any work is done either way, reading less is the lesser evil.
            self.is_on = on > 1.25 * off + 0.01;
            self.rest =
                if self.is_on == old.is_on { 1 } else { (2 * old.rest + 1).min(LONGEST_REST) };
        } else if old.rested < old.rest {
            self.rested = old.rested + 1;
        } else if share < BUSY && self.read > old.read {
            (self.is_on, self.to_beat) = (!self.is_on, Some(share));
        }
        (self.is_on != old.is_on).then_some(self.is_on)
    }
}
