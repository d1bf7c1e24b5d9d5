//! How high the live bytes went in buckets that are merged.
//!
//! A spike that lasts over the edges of its buckets has no [`Highs`], as their sums show it. The
//! merged bucket's sums do not, so the live bytes are followed through the whole trace.

use std::hash::Hash;

use hashbrown::HashMap;

use crate::trace::{Bucket, Highs, OriginId, ProcessId, Time};

#[derive(Default)]
pub struct HighMerger {
    processes: Levels<ProcessId>,
    origins: Levels<OriginId>,
    /// The sum over the processes that have not ended.
    total: i64,
    total_rise: Rise,
    /// The processes' highs in the cell's own records.
    recorded: Vec<(ProcessId, u64)>,
}

/// The live bytes at the start of the cell, and the highest since.
#[derive(Clone, Copy, Default)]
struct Rise {
    opening: i64,
    high: i64,
}

#[derive(Default)]
struct Levels<I> {
    live: HashMap<I, i64>,
    /// For those that the last bucket has changed, what they had before it.
    before: HashMap<I, i64>,
    rises: HashMap<I, Rise>,
}

impl HighMerger {
    pub fn start_cell(&mut self) {
        self.total_rise = Rise::from_level(self.total);
        self.processes.rises.clear();
        self.origins.rises.clear();
        self.recorded.clear();
    }

    pub fn add_bucket(&mut self, bucket: &Bucket, process_of: impl Fn(OriginId) -> ProcessId) {
        // Only now have the processes that ended in the bucket before left the sum.
        self.total_rise.reach(self.total);
        let births = bucket.births.iter().map(|it| (it.origin, (it.born - it.died).bytes));
        let deaths = bucket.deaths.iter().map(|it| (it.origin, it.amount.bytes.wrapping_neg()));
        let changes = births.chain(deaths).map(|(id, bytes)| (id, bytes.cast_signed()));
        self.total = changes.clone().fold(self.total, |sum, it| sum.wrapping_add(it.1));
        self.processes.add(changes.clone().map(|(id, bytes)| (process_of(id), bytes)));
        self.origins.add(changes);
    }

    /// They are those of the last bucket.
    pub fn add_highs(&mut self, highs: &Highs) {
        self.total_rise.reach(highs.bytes.cast_signed());
        self.recorded.extend(&highs.processes);
        for &(id, excess) in &highs.origins {
            let Levels { live, before, rises } = &mut self.origins;
            let end = live.get(&id).copied().unwrap_or(0);
            let start = before.get(&id).copied().unwrap_or(end);
            let rise = rises.entry(id).or_insert(Rise::from_level(start));
            rise.reach(start.max(end).saturating_add_unsigned(excess));
        }
    }

    pub fn end_process(&mut self, process: ProcessId) {
        let left = self.processes.live.get(&process).copied().unwrap_or(0);
        self.total = self.total.wrapping_sub(left);
    }

    /// Those of the cell that starts at `time`, if its sums would hide any. Only the processes that
    /// pass `is_kept` are named.
    pub fn finish(&self, time: Time, is_kept: impl Fn(ProcessId) -> bool) -> Option<Highs> {
        let (bytes, excess) = self.total_rise.figures(self.total);
        let processes = self.processes.clear_rises().map(|(id, high, _)| (id, high));
        let processes = processes.chain(self.recorded.iter().copied());
        let processes = processes.filter(|it| is_kept(it.0)).collect();
        let origins = self.origins.clear_rises().map(|(id, _, excess)| (id, excess)).collect();
        let mut highs = Highs { time, bytes, excess, processes, origins };
        highs.trim();
        highs.is_notable().then_some(highs)
    }
}

impl Rise {
    fn from_level(level: i64) -> Self {
        Self { opening: level, high: level }
    }

    fn reach(&mut self, level: i64) {
        self.high = self.high.max(level);
    }

    /// The highest, and its excess over both ends.
    fn figures(self, closing: i64) -> (u64, u64) {
        let ends = self.opening.max(closing).max(0);
        let high = self.high.max(ends);
        (high.cast_unsigned(), (high - ends).cast_unsigned())
    }
}

impl<I: Copy + Eq + Hash> Levels<I> {
    /// Applies all changes of one bucket.
    fn add(&mut self, changes: impl Iterator<Item = (I, i64)>) {
        self.before.clear();
        for (id, change) in changes {
            let live = self.live.entry(id).or_insert(0);
            self.before.entry(id).or_insert(*live);
            *live = live.wrapping_add(change);
        }
        for (id, &start) in &self.before {
            self.rises.entry(*id).or_insert(Rise::from_level(start)).reach(self.live[id]);
        }
    }

    /// Each with its highest and its excess.
    fn clear_rises(&self) -> impl Iterator<Item = (I, u64, u64)> {
        self.rises.iter().filter_map(|(id, rise)| {
            let (high, excess) = rise.figures(self.live.get(id).copied().unwrap_or(0));
            Highs::is_clear(high, excess).then_some((*id, high, excess))
        })
    }
}
