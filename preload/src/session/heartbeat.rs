//! Waits for the collector only as long as its heartbeat shows that it is at work.
//!
//! After a second without one, the collector counts as stalled until its next heartbeat.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::futex;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::header::{header, is_recording};

const PATIENCE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(20);

/// The heartbeat at which the collector was given up on, or 0.
static STALLED_AT: AtomicU64 = AtomicU64::new(0);

/// Never 0.
fn heartbeat() -> u64 {
    u64::from(header().heartbeat.load(Relaxed)) + 1
}

/// While it is, threads that need the slow path drop their events.
pub fn is_stalled() -> bool {
    STALLED_AT.load(Relaxed) == heartbeat()
}

pub fn stall() {
    Wait::start().give_up();
}

/// A new collector has a heartbeat of its own.
pub fn forget_stall() {
    STALLED_AT.store(0, Relaxed);
}

/// What the collector did during a nap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collector {
    Working,
    Quiet,
    Stalled,
    Gone,
}

/// One wait for the collector, which is made of short naps.
pub struct Wait {
    beat: u64,
    total: Duration,
    since_beat: Duration,
}

impl Wait {
    pub fn start() -> Self {
        Self { beat: heartbeat(), total: Duration::ZERO, since_beat: Duration::ZERO }
    }

    /// Sleeps briefly while `word` holds `value`.
    pub fn nap(&mut self, word: &AtomicU32, value: u32) -> Collector {
        let before = monotonic_nanos();
        futex::wait(word, value, Some(NAP));
        // Whatever held this thread for longer, such as Ctrl-Z or a stop for a heap graph, does not
        // count against the collector.
        let slept = Duration::from_nanos(monotonic_nanos() - before).min(NAP);
        (self.total, self.since_beat) = (self.total + slept, self.since_beat + slept);
        let pid = Pid::from_raw(header().collector.load(Relaxed).max(0));
        if heartbeat() != self.beat {
            (self.beat, self.since_beat) = (heartbeat(), Duration::ZERO);
            Collector::Working
        } else if self.since_beat > PATIENCE {
            Collector::Stalled
        } else if pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
            Collector::Gone
        } else {
            Collector::Quiet
        }
    }

    /// Makes [`is_stalled`] true until the collector's next heartbeat.
    pub fn give_up(&self) {
        STALLED_AT.store(self.beat, Relaxed);
    }
}

/// Wakes the collector, and waits until it changes `word`, or for `longest`.
pub fn wait_while(word: &AtomicU32, value: u32, longest: Duration) {
    header().wake_collector();
    let mut wait = Wait::start();
    while word.load(Relaxed) == value && is_recording() && wait.total < longest {
        if matches!(wait.nap(word, value), Collector::Stalled | Collector::Gone) {
            return;
        }
    }
}
