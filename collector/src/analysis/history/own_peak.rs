//! The highest live total of the chosen blocks alone, which need not fall on the overall peak.
//!
//! A trace has that exactly for all processes, for each one, and for each of its thread names and
//! origins. For any other set of blocks it has the ends of the buckets, and bounds in between.

use std::borrow::Cow;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use crate::analysis::replay::{BirthRange, ended_before, sums};
use crate::analysis::{Estimate, Metric, Selection};
use crate::trace::{Amount, Bucket, OriginId, ProcessId, Table, ThreadId, Time};

pub struct OwnPeak<'s, 'p> {
    /// The chosen blocks are known to have reached `at_least`, and never passed `at_most`.
    pub at_least: u64,
    pub at_most: u64,
    /// The same blocks, with each origin's share of this peak in place of the overall one.
    pub selection: Cow<'s, Selection<'p>>,
}

impl OwnPeak<'_, '_> {
    /// The upper bound, with the error of sampling.
    pub fn estimate(&self) -> Estimate {
        let (total, sample) = (&self.selection.total, self.selection.sample_bytes());
        match total.peak.bytes == self.at_most {
            true => total.estimate(Metric::PeakBytes, sample),
            false => total.bytes_estimate(self.at_most, sample),
        }
    }
}

/// Live bytes, bucket by bucket.
struct Replay<'s, 'p> {
    selection: &'s Selection<'p>,
    /// Of a chosen origin, only its blocks in the range of births.
    live: Table<OriginId, i64>,
    chosen: i64,
    others: i64,
    /// The most that each origin ever had, where that is known.
    highs: Table<OriginId, i64>,
}

impl<'p> Selection<'p> {
    pub fn own_peak(&self) -> OwnPeak<'_, 'p> {
        let (trace, share) = (self.trace, self.total.peak.bytes);
        let filter = &self.query.filter;
        if !filter.divides_processes() && filter.pids.len() <= 1 {
            return OwnPeak { at_least: share, at_most: share, selection: Cow::Borrowed(self) };
        }
        let (floor, ceiling) = self.recorded_bounds();
        let scope = self.scope_peak.cast_signed();
        let mut ends: Vec<(Time, ProcessId)> =
            trace.process_ends.iter().flatten().map(|end| (end.time, end.process)).collect();
        ends.sort_unstable_by(|a, b| b.cmp(a));
        let origins = trace.origins.entries().map(|(id, it)| (it.process, id)).into_group_map();

        let mut replay = Replay::new(self);
        let everything = BirthRange::new(trace, BirthRange::ALL);
        let (mut in_range, mut in_all) = (self.range.pass(), everything.pass());
        let (mut at_least, mut at_most, mut highest) = (share.max(floor), share, None);
        for (index, bucket) in trace.read_buckets(0..trace.buckets.len()) {
            let rise = replay.rises(&bucket).fold(0i64, |sum, it| sum.saturating_add(it.1));
            let (bound, others) = (replay.chosen.saturating_add(rise), replay.others);
            let mut others_freed = 0i64;
            for chunk in bucket.deaths.iter().filter(|it| replay.is_other(it.origin)) {
                others_freed = others_freed.saturating_add(chunk.amount.bytes.cast_signed());
            }
            in_range.changes(&bucket, |id, change| replay.add(id, change, true));
            in_all.changes(&bucket, |id, change| replay.add(id, change, false));
            while let Some((_, process)) = ends.pop_if(|end| end.0 < bucket.span.end) {
                for &id in origins.get(&process).into_iter().flatten() {
                    if replay.is_other(id) {
                        others_freed = others_freed.saturating_add(replay.live[id]);
                    }
                    let gone = Amount { count: 0, bytes: replay.live[id].wrapping_neg() as u64 };
                    replay.add(id, gone, self.has_origin[id]);
                }
            }
            // The chosen blocks had at most the peak, less what the others kept all through the bucket.
            let most = scope.saturating_sub(others.saturating_sub(others_freed).max(0));
            let bound = bound.min(most).max(0).cast_unsigned();
            if bound > at_most {
                (at_most, highest) = (bound, Some(index));
            }
            at_least = at_least.max(replay.chosen.max(0).cast_unsigned());
        }
        let at_most = at_most.min(ceiling).max(at_least);
        let mut selection = Cow::Borrowed(self);
        if let Some(index) = highest.filter(|_| at_most > share) {
            selection.to_mut().set_peak_shares(&self.bounds_in_bucket(index));
        }
        OwnPeak { at_least, at_most, selection }
    }

    /// What the recorded peaks of origins and thread names say: the least and the most.
    fn recorded_bounds(&self) -> (u64, u64) {
        let trace = self.trace;
        // For each thread name with chosen blocks: whether all of its stacks are chosen.
        let mut threads = HashMap::<(ProcessId, ThreadId), bool>::new();
        for (_, origin) in trace.origins.entries().filter(|it| self.has_origin[it.0]) {
            threads.insert((origin.process, origin.thread), true);
        }
        for (_, origin) in trace.origins.entries().filter(|it| !self.has_origin[it.0]) {
            threads.entry((origin.process, origin.thread)).and_modify(|whole| *whole = false);
        }
        let (mut floor, mut ceiling, mut known) = (0, 0u64, HashSet::new());
        for peaks in &trace.own_peaks {
            let origins = peaks.origins.iter().filter(|it| self.has_origin[it.origin]);
            floor = origins.fold(floor, |floor, it| floor.max(it.bytes));
            for &(thread, bytes) in &peaks.threads {
                if let Some(&is_whole) = threads.get(&(peaks.process, thread)) {
                    known.insert((peaks.process, thread));
                    ceiling = ceiling.saturating_add(bytes);
                    floor = floor.max(if is_whole { bytes } else { 0 });
                }
            }
        }
        let floor = if self.query.filter.has_birth_range() { 0 } else { floor };
        (floor, if known.len() == threads.len() { ceiling } else { u64::MAX })
    }

    /// The most that each chosen origin can have had in a bucket.
    fn bounds_in_bucket(&self, index: usize) -> Table<OriginId, u64> {
        let (trace, mut replay) = (self.trace, Replay::new(self));
        let start = trace.buckets[index].span.start;
        for (id, sums) in sums::after(trace, &self.range, |_| index).entries() {
            if !ended_before(trace, trace.origins[id].process, start) {
                replay.add(id, sums.live, true);
            }
        }
        let mut bounds = replay.live.clone();
        for (_, bucket) in trace.read_buckets([index]) {
            for (id, rise) in replay.rises(&bucket) {
                bounds[id] = bounds[id].saturating_add(rise);
            }
        }
        bounds.iter().map(|&bytes| bytes.max(0).cast_unsigned()).collect()
    }
}

impl<'s, 'p> Replay<'s, 'p> {
    fn new(selection: &'s Selection<'p>) -> Self {
        let origins = &selection.trace.origins;
        let mut highs: Table<OriginId, i64> = origins.iter().map(|_| i64::MAX).collect();
        for high in selection.trace.own_peaks.iter().flat_map(|it| &it.origins) {
            highs[high.origin] = high.bytes.cast_signed();
        }
        Self { selection, live: origins.iter().map(|_| 0).collect(), chosen: 0, others: 0, highs }
    }

    /// Whether the origin is left out, but has a part in the peak of the chosen process or of all.
    fn is_other(&self, id: OriginId) -> bool {
        let selection = self.selection;
        let is_in_scope = selection.query.filter.pids.len() != 1
            || selection.has_process[selection.trace.origins[id].process];
        !selection.has_origin[id] && is_in_scope
    }

    /// Applies the change if the origin is among the chosen ones, or else among the others.
    fn add(&mut self, id: OriginId, change: Amount, to_chosen: bool) {
        let sum = match to_chosen {
            true if self.selection.has_origin[id] => &mut self.chosen,
            false if self.is_other(id) => &mut self.others,
            _ => return,
        };
        *sum = sum.wrapping_add(change.bytes.cast_signed());
        self.live[id] = self.live[id].wrapping_add(change.bytes.cast_signed());
    }

    /// By how much each chosen origin can have risen within the next bucket.
    fn rises(&self, bucket: &Bucket) -> impl Iterator<Item = (OriginId, i64)> {
        let holds = self.selection.range.holds(bucket.span);
        let births =
            bucket.births.iter().filter(move |it| holds && self.selection.has_origin[it.origin]);
        births.map(|it| {
            let headroom = self.highs[it.origin].saturating_sub(self.live[it.origin]);
            (it.origin, it.born.bytes.cast_signed().min(headroom).max(0))
        })
    }
}
