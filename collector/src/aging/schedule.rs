//! Where buckets begin and end.

use crate::trace::coarsen::KEPT_SPLITS;
use crate::trace::{Span, Time};

/// Until which millisecond buckets have which width. Each limit is a multiple of the next width.
const WIDENING: [(u64, u64); 4] = [(2_000, 10), (10_000, 50), (30_000, 100), (60_000, 250)];
const WIDEST: u64 = 500;

#[derive(Clone, Debug)]
pub struct Schedule {
    /// Nanoseconds; `None` to widen as time goes on.
    width: Option<u64>,
    /// Further edges, in order: the times of snapshots.
    splits: Vec<Time>,
}

impl Schedule {
    pub fn new(width: Option<Time>) -> Self {
        Self { width: width.map(|width| width.0.max(1)), splits: Vec::new() }
    }

    /// `time` is after every earlier split.
    pub(super) fn split(&mut self, time: Time) {
        self.splits.push(time);
    }

    /// The splits that coarsening keeps.
    pub(super) fn latest_splits(&self) -> &[Time] {
        &self.splits[self.splits.len().saturating_sub(KEPT_SPLITS)..]
    }

    pub fn bucket_of(&self, time: Time) -> Span {
        let width = self.width.unwrap_or_else(|| {
            let step = WIDENING.iter().find(|&&(until, _)| time < Time::from_millis(until));
            Time::from_millis(step.map_or(WIDEST, |&(_, width)| width)).0
        });
        let start = time.0 - time.0 % width;
        let (start, end) = (Time(start), Time(start + width));
        let (earlier, later) = self.splits.split_at(self.splits.partition_point(|&it| it <= time));
        Span {
            start: earlier.last().map_or(start, |&split| split.max(start)),
            end: later.first().map_or(end, |&split| split.min(end)),
        }
    }
}
