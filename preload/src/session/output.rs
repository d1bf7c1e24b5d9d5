//! Writes events to a thread's ring, and decides what happens when it is full.
//!
//! The thread waits as long as the collector makes progress, so counts stay exact. After a second
//! without any, the whole process drops and counts its events until the collector moves again.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use heaptrace_shared::clock::Clock;
use heaptrace_shared::event::{Head, SHORT_WORDS, long_words};
use heaptrace_shared::layout::mode;
use heaptrace_shared::ring::{Producer, Ring};
use heaptrace_shared::stamper::Stamper;

use super::header::{header, is_recording, set_mode};
use super::heartbeat::{Collector, Wait, is_stalled};
use crate::sys;

pub struct Output {
    producer: Producer<'static>,
    clock: Clock,
    /// No other thread of the process has recorded anything.
    pub alone: bool,
    stamper: Stamper,
    /// Set by whichever thread takes the ring out of use.
    retired: &'static AtomicBool,
}

impl Output {
    pub fn new(
        ring: Ring<'static>,
        index: usize,
        clock: Clock,
        retired: &'static AtomicBool,
    ) -> Self {
        let (producer, stamper) = (Producer::new(ring), Stamper::new(index));
        Self { producer, clock, alone: false, stamper, retired }
    }

    /// Whether no collector reads this ring any more.
    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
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
        if is_recording() {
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
        let (mut wait, mut may_go_on) = (Wait::start(), true);
        while !is_stalled() && is_recording() && !self.is_retired() {
            if may_go_on {
                waiting.store(1, Relaxed);
                // Pairs with the collector's fence between giving room and looking for a waiter.
                fence(SeqCst);
                self.producer.refresh(words);
                if self.producer.has_room(words) {
                    return true;
                }
            }
            let collector = wait.nap(waiting, 1);
            // A collector that is at work holds some threads back, and wakes each when it may go on.
            may_go_on = waiting.load(Relaxed) != 1 || collector != Collector::Working;
            if collector == Collector::Stalled {
                wait.give_up();
                sys::next_epoch();
            } else if collector == Collector::Gone {
                set_mode(mode::OFF);
            }
        }
        false
    }
}
