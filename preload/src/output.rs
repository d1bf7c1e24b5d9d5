//! Writes events to a thread's ring, and decides what happens when it is full.
//!
//! The thread waits as long as the collector makes progress, so counts stay exact. After a second
//! without any, the whole process drops and counts its events until the collector moves again.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::time::Duration;

use heaptrace_shared::clock::{Clock, monotonic_nanos};
use heaptrace_shared::event::{Head, SHORT_WORDS, long_words};
use heaptrace_shared::futex;
use heaptrace_shared::layout::mode;
use heaptrace_shared::ring::{Producer, Ring};
use heaptrace_shared::stamper::Stamper;
use rustix::process::{Pid, test_kill_process};

use crate::process::{self, header, is_open};

const PATIENCE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(20);

/// One more than the heartbeat at which the collector was given up on, or 0.
static STALLED_AT: AtomicU64 = AtomicU64::new(0);

fn heartbeat() -> u64 {
    u64::from(header().heartbeat.load(Relaxed)) + 1
}

pub fn is_stalled() -> bool {
    STALLED_AT.load(Relaxed) == heartbeat()
}

/// A new collector has a heartbeat of its own.
pub fn forget_stall() {
    STALLED_AT.store(0, Relaxed);
}

/// Has threads that need the slow path drop their events until the collector's next heartbeat.
pub fn stall() {
    STALLED_AT.store(heartbeat(), Relaxed);
}

pub struct Output {
    producer: Producer<'static>,
    clock: Clock,
    /// No other thread of the process has recorded anything.
    alone: bool,
    stamper: Stamper,
}

impl Output {
    pub fn new(ring: Ring<'static>, index: usize, clock: Clock) -> Self {
        Self { producer: Producer::new(ring), clock, alone: false, stamper: Stamper::new(index) }
    }

    pub fn set_alone(&mut self, alone: bool) {
        self.alone = alone;
    }

    #[inline(always)]
    fn stamp(&mut self) -> u64 {
        let clock = || self.clock.stamp(self.alone, || &header().last_stamp.0);
        self.stamper.stamp(&header().permit.0, clock)
    }

    /// Returns false if the event was dropped.
    #[inline(always)]
    pub fn short(&mut self, head: Head) -> bool {
        self.write(SHORT_WORDS, |stamp, words| head.write_short(stamp, words))
    }

    #[inline(always)]
    pub fn long(&mut self, head: Head, payload: impl ExactSizeIterator<Item = u64>) -> bool {
        self.write(long_words(payload.len()), |stamp, words| head.write_long(stamp, payload, words))
    }

    #[inline(always)]
    fn write(&mut self, words: usize, fill: impl FnOnce(u64, &[AtomicU64])) -> bool {
        let room = self.producer.has_room(words) || self.make_room(words);
        if room {
            let stamp = self.stamp();
            self.producer.push(words, |words| fill(stamp, words));
        }
        room
    }

    /// An event that was still waiting when the recording stopped is not missing from it.
    #[cold]
    #[inline(never)]
    pub fn count_lost(&self) {
        if is_open() {
            self.producer.count_lost();
        }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, words: usize) -> bool {
        if self.producer.refresh(words) >= self.producer.ring.capacity / 2 && !is_stalled() {
            header().wake_collector();
        }
        self.producer.has_room(words) || self.wait_for_room(words)
    }

    fn wait_for_room(&mut self, words: usize) -> bool {
        self.stamper.end_batch();
        let waiting = &self.producer.ring.control.waiting.0;
        let (mut beat, mut waited) = (heartbeat(), Duration::ZERO);
        let mut may_go_on = true;
        while !is_stalled() && is_open() && !crate::thread::is_retired() {
            if may_go_on {
                waiting.store(1, Relaxed);
                // Pairs with the collector's fence between giving room and looking for a waiter.
                fence(SeqCst);
                self.producer.refresh(words);
                if self.producer.has_room(words) {
                    return true;
                }
            }
            let before = monotonic_nanos();
            futex::wait(waiting, 1, Some(NAP));
            // Whatever held this thread for longer, such as Ctrl-Z, may have held the collector too.
            waited += Duration::from_nanos(monotonic_nanos() - before).min(NAP);
            // A collector that is at work wakes the thread when its turn comes.
            may_go_on = waiting.load(Relaxed) != 1 || heartbeat() == beat;
            if heartbeat() != beat {
                (beat, waited) = (heartbeat(), Duration::ZERO);
            } else if waited > PATIENCE {
                STALLED_AT.store(beat, Relaxed);
                process::refresh_threads();
            } else if collector_is_gone() {
                header().mode.0.store(mode::OFF, Relaxed);
            }
        }
        false
    }
}

pub fn collector_is_gone() -> bool {
    let pid = Pid::from_raw(header().collector.load(Relaxed).max(0));
    pid.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}
