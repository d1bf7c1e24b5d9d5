//! Stamps one thread's events. While it holds the [`Permit`], a batch of events shares one reading
//! of the clock.
//!
//! If the thread pauses within a batch, the events after the pause are dated too early. So each
//! pause is followed by a stretch of precise stamps, twice as long as the last unless pauses are rare.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use crate::permit::{Permit, SharedPermit};

/// How many events share a stamp.
const BATCH: u32 = 16;
/// In cycles. About the shortest lifetime that reports tell apart.
const PAUSE: u64 = 1 << 18;
const SHORTEST_STRETCH: u32 = 1 << 14;
const LONGEST_STRETCH: u32 = 1 << 20;
/// So many batches without a pause halve the next stretch.
const RARE: u32 = 1 << 10;

#[derive(Default)]
pub struct Stamper {
    ring: usize,
    /// As it was at the thread's last event.
    permit: Permit,
    last: u64,
    /// How many more events may have `last`.
    repeats: u32,
    /// `last` began a batch.
    in_batch: bool,
    /// How many more events must be precise.
    precise: u32,
    stretch: u32,
    calm_batches: u32,
}

impl Stamper {
    pub fn new(ring: usize) -> Self {
        Self { ring, ..Self::default() }
    }

    #[inline(always)]
    pub fn stamp(&mut self, shared: &SharedPermit, clock: impl FnOnce() -> u64) -> u64 {
        if self.repeats > 0 && shared.get() == self.permit {
            self.repeats -= 1;
            return self.last;
        }
        let now = clock();
        compiler_fence(SeqCst);
        if shared.get() != self.permit {
            // This reading may be older than a new grant, so it can't begin a batch.
            self.permit = shared.revoke_from_others(self.ring);
            self.end_batch();
        } else if self.permit.is_granted() {
            if self.in_batch {
                self.judge_batch(now);
            }
            self.precise = self.precise.saturating_sub(1);
            self.in_batch = self.precise == 0;
            self.repeats = if self.in_batch { BATCH - 1 } else { 0 };
            self.last = now;
        }
        now
    }

    /// The next stamp will be precise, and what comes before it counts as no pause.
    #[inline(always)]
    pub fn end_batch(&mut self) {
        (self.repeats, self.in_batch) = (0, false);
    }

    #[inline(always)]
    fn judge_batch(&mut self, now: u64) {
        self.calm_batches += 1;
        if now.wrapping_sub(self.last) > PAUSE {
            self.stretch = (2 * self.stretch).clamp(SHORTEST_STRETCH, LONGEST_STRETCH);
            (self.precise, self.calm_batches) = (self.stretch, 0);
        } else if self.calm_batches == RARE {
            (self.stretch, self.calm_batches) = (self.stretch / 2, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often the clock is read, and how many pauses are missed.
    fn run(events: u64, pause_every: u64) -> (u64, u64) {
        let (mut stamper, mut now) = (Stamper::default(), 0);
        let (mut readings, mut missed) = (0, 0);
        let shared = SharedPermit::default();
        assert!(shared.offer(Some(0)) && shared.offer(Some(0)));
        stamper.stamp(&shared, || now);
        for event in 1..=events {
            let paused = event % pause_every == 0;
            now += if paused { 2 * PAUSE } else { 100 };
            let fresh = stamper.stamp(&shared, || now) == now;
            readings += u64::from(fresh);
            missed += u64::from(paused && !fresh);
        }
        (readings, missed)
    }

    #[test]
    fn a_thread_that_never_pauses_seldom_reads_the_clock() {
        assert_eq!(run(1_600_000, u64::MAX), (100_000, 0));
    }

    #[test]
    fn few_of_many_pauses_are_missed() {
        let (_, missed) = run(4_000_000, 4001);
        assert!(missed <= 8, "{missed} of 999");
    }

    /// Every order of ten steps, each an event of one of two threads or an offer to one of them.
    #[test]
    fn no_event_is_stamped_before_an_earlier_one_of_another_thread() {
        let mut repeated = 0;
        for order in 0..4usize.pow(10) {
            let (shared, mut stampers) = (SharedPermit::default(), [0, 1].map(Stamper::new));
            let mut latest = [0; 2];
            assert!(shared.offer(Some(0)) && shared.offer(Some(0)));
            for now in 1..=10 {
                let (step, ring) = (order >> (2 * now - 2), order >> (2 * now - 1) & 1);
                if step & 1 == 1 {
                    shared.offer(Some(ring));
                    continue;
                }
                latest[ring] = stampers[ring].stamp(&shared, || now);
                assert!(latest[ring] > latest[1 - ring], "order {order:#b}");
                repeated += u32::from(latest[ring] < now);
            }
        }
        assert!(repeated > 0);
    }

    /// One thread is preempted as it frees a block. It goes on while the collector reads the heads,
    /// and the other gets the block's address.
    #[test]
    fn an_early_stamp_never_comes_into_sight_before_what_it_depends_on() {
        for (freeing, busy) in [(0, 1), (1, 0)] {
            let (shared, mut stampers) = (SharedPermit::default(), [0, 1].map(Stamper::new));
            stampers[freeing].stamp(&shared, || 1);
            assert!(shared.offer(Some(busy)) && shared.offer(Some(busy)));
            stampers[busy].stamp(&shared, || 2);
            stampers[busy].stamp(&shared, || 3);
            let pass_start = 4;
            assert!(stampers[busy].stamp(&shared, || 5) < pass_start);
            assert!(shared.reading_order(2).eq([busy, freeing]));
            shared.forbid();
            assert!(shared.reading_order(2).eq([busy, freeing]));
        }
    }

    #[test]
    fn a_parent_is_always_precise() {
        let (shared, mut stamper) = (SharedPermit::default(), Stamper::default());
        shared.forbid();
        for now in 1..100 {
            assert!(!shared.offer(Some(0)));
            assert_eq!(stamper.stamp(&shared, || now), now);
        }
    }
}
