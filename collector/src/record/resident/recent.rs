//! The latest split of a running process. It stands in for an end that can't be measured: a process
//! with threads can't wait at its exit, and one that is killed has none.

use crate::trace::{Resident, Time};

/// A process is measured again once its heap or its resident size has changed by this part.
const CHANGE: u64 = 50;
/// The rest between two measurements of a process is this part of its age, within these limits.
const AGE_PER_REST: u64 = 50;
const SHORTEST_REST: Time = Time::from_millis(25);
const LONGEST_REST: Time = Time::from_millis(10_000);

/// Where the collector may be killed, a split is written once the size has grown by this part.
const GROWTH_TO_WRITE: u64 = 4;

/// The resident size and the live bytes.
type Sizes = [u64; 2];

#[derive(Default)]
pub struct RecentSplit {
    pub split: Option<Box<Resident>>,
    /// As of `split`.
    sizes: Sizes,
    /// The next measurement comes no sooner.
    pub due: Time,
    /// The process was still changing, so it is measured once more.
    was_changing: bool,
    /// The size in the last one that was written ahead of the end.
    written: u64,
}

impl RecentSplit {
    /// A later split is in the trace. After a snapshot's, the next one can't wait for a change.
    pub fn supersede(&mut self, is_end: bool) {
        (self.split, self.sizes) = (None, [0; 2]);
        self.due = if is_end { Time(u64::MAX) } else { self.due };
    }

    pub fn is_due(&self, sizes: Sizes, now: Time) -> bool {
        now >= self.due && (self.was_changing || self.differs(sizes))
    }

    /// The split, if it is much larger than the last that this has given.
    pub fn take_if_grown(&mut self) -> Option<Box<Resident>> {
        let least = self.written + self.written / GROWTH_TO_WRITE;
        self.split
            .take_if(|it| it.parts.total() > least)
            .inspect(|it| self.written = it.parts.total())
    }

    fn differs(&self, sizes: Sizes) -> bool {
        sizes.into_iter().zip(self.sizes).any(|(new, old)| new.abs_diff(old) > old / CHANGE)
    }

    /// Notes an attempt to measure a process that began at `start`.
    pub fn note(&mut self, split: Option<Box<Resident>>, sizes: Sizes, start: Time, now: Time) {
        let rest = now.0.saturating_sub(start.0) / AGE_PER_REST;
        self.due = Time(now.0 + rest.clamp(SHORTEST_REST.0, LONGEST_REST.0));
        let Some(mut split) = split else { return };
        self.was_changing = self.differs(sizes);
        if self.was_changing {
            // Its blocks may be just about to be filled.
            split.untouched.clear();
        }
        (self.split, self.sizes) = (Some(split), sizes);
    }
}
