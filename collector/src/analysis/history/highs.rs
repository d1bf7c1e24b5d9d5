//! The highest live bytes in each column of a chart, so that no spike falls between two points.
//!
//! A trace has the highest in each bucket for all processes and for each one, and the excesses of
//! the origins that rose most. Other sets of blocks get as much as those are known to add up to.

use std::cmp::Reverse;

use itertools::Itertools;

use super::curves::column;
use crate::analysis::replay::{BirthRange, saturating_sum};
use crate::analysis::{Columns, Selection};
use crate::trace::{Amount, Highs, OriginId, ProcessId, Span, Time};

/// The live bytes of one group of origins in one bucket.
#[derive(Clone, Copy, Default)]
struct Level {
    start: i64,
    end: i64,
    /// What the latest process that ended in the bucket has left, and the most that one has.
    left: (ProcessId, i64, i64),
    /// The sum and the largest of the excesses of its origins.
    excesses: (u64, u64),
    high: u64,
}

impl Level {
    fn end(&self) -> u64 {
        self.end.max(0).cast_unsigned()
    }

    /// `change` is a decrease. Those of one process come in a row.
    fn end_process(&mut self, process: ProcessId, change: Amount) {
        let (latest, sum, most) = self.left;
        let sum = if latest == process { sum } else { 0 }.wrapping_sub_unsigned(change.bytes);
        self.left = (process, sum, most.max(sum));
        self.end = self.end.wrapping_add_unsigned(change.bytes);
    }

    /// `listed` is the sum of all the origins' excesses. These add up only as far as the overall one
    /// shows that they came at the same time.
    fn reached(&self, highs: &Highs, listed: u64) -> u64 {
        let (sum, largest) = self.excesses;
        let together = highs.excess.saturating_sub(listed.saturating_sub(sum)).min(sum);
        let base = self.end.max(self.left.2).max(if sum > 0 { self.start } else { 0 });
        base.max(0).cast_unsigned().saturating_add(largest.max(together)).min(highs.bytes)
    }
}

/// Every group's level in one bucket. One more group has all of them together.
struct Levels {
    all: Vec<Level>,
    /// The groups that changed in the bucket.
    changed: Vec<usize>,
    has_changed: Vec<bool>,
}

impl Levels {
    fn change(&mut self, group: Option<usize>, change: impl Fn(&mut Level)) {
        let Some(group) = group else { return };
        for group in [group, self.all.len() - 1] {
            if !std::mem::replace(&mut self.has_changed[group], true) {
                self.changed.push(group);
            }
            change(&mut self.all[group]);
        }
    }

    fn total(&self) -> &Level {
        &self.all[self.all.len() - 1]
    }
}

impl Selection<'_> {
    /// Calls `visit` for each bucket in which a group's live bytes change. A process that ends
    /// before `until` frees what it left.
    fn each_level(
        &self,
        until: Time,
        groups: usize,
        group_of: impl Fn(OriginId) -> Option<usize>,
        mut visit: impl FnMut(Span, &Levels),
    ) {
        let trace = self.trace;
        let group_of = |id| self.has_origin[id].then(|| group_of(id)).flatten();
        let is_undivided = self.range.span == BirthRange::ALL
            && (trace.origins.entries())
                .all(|(id, it)| group_of(id).is_some() || !self.has_process[it.process]);
        let is_all = is_undivided && !self.has_process.contains(&false);
        let is_one_pid = is_undivided && self.query.filter.pids.len() == 1;
        // The index of the buckets has the one sum, so no rows are read for it.
        let needs_rows = !is_all || groups > 1;
        let wanted = trace.buckets_where(|it| needs_rows && self.range.concerns(it));
        let (mut rows, mut pass) = (trace.read_buckets(wanted).peekable(), self.range.pass());
        let ends = self.process_end_changes(&self.range, |_| until);
        let mut ends =
            ends.sorted_by_key(|it| Reverse((it.0, trace.origins[it.1].process))).collect_vec();
        let mut records = trace.highs.iter().peekable();
        let (all, has_changed) = (vec![Level::default(); groups + 1], vec![false; groups + 1]);
        let mut levels = Levels { all, changed: Vec::new(), has_changed };

        for (index, bucket) in trace.buckets.iter().enumerate() {
            let mut add = |group, Amount { bytes, .. }| {
                levels.change(group, |it| it.end = it.end.wrapping_add_unsigned(bytes))
            };
            match rows.next_if(|it| it.0 == index) {
                Some((_, rows)) => pass.changes(&rows, |id, change| add(group_of(id), change)),
                None if needs_rows => {}
                None => add(Some(0), bucket.growth),
            }
            while let Some((_, id, left)) = ends.pop_if(|it| it.0 <= bucket.span.start) {
                levels.change(group_of(id), |it| it.end_process(trace.origins[id].process, left));
            }
            let highs = records.peeking_take_while(|it| it.time < bucket.span.end).last();
            let highs = highs.filter(|_| self.range.holds(bucket.span));
            for &(id, excess) in highs.iter().flat_map(|it| &it.origins) {
                levels.change(group_of(id), |Level { excesses: (sum, largest), .. }| {
                    (*sum, *largest) = (sum.saturating_add(excess), excess.max(*largest));
                });
            }
            let listed = saturating_sum(highs.iter().flat_map(|it| &it.origins).map(|it| it.1));
            let most = highs.map_or(0, |highs| {
                let own = highs.processes.iter().filter(|it| self.has_process[it.0]);
                let own = own.map(|it| it.1).max().filter(|_| is_undivided).unwrap_or(0);
                match (is_all, is_one_pid) {
                    (true, _) => highs.bytes,
                    (_, true) => own,
                    _ => own.max(levels.total().reached(highs, listed)),
                }
            });
            if most > 0 && !std::mem::replace(&mut levels.has_changed[groups], true) {
                levels.changed.push(groups);
            }
            for &group in &levels.changed {
                let level = &mut levels.all[group];
                let reached = highs.map_or(0, |it| level.reached(it, listed)).min(most);
                level.high = level.end().max(if group == groups { most } else { reached });
            }
            if !levels.changed.is_empty() {
                visit(bucket.span, &levels);
            }
            for group in levels.changed.drain(..) {
                let (end, high) = (levels.all[group].end, levels.all[group].end());
                levels.all[group] = Level { start: end, end, high, ..Level::default() };
                levels.has_changed[group] = false;
            }
        }
    }

    /// For each group, and then for all together, the highest live bytes in each of some equal columns.
    pub(crate) fn highest(
        &self,
        span: Span,
        columns: usize,
        groups: usize,
        group_of: impl Fn(OriginId) -> Option<usize>,
    ) -> Vec<Vec<u64>> {
        // Each row as far as it is known, and the level that it goes on with.
        let mut rows = vec![(Vec::new(), 0); groups + 1];
        self.each_level(span.end, groups, group_of, |bucket, levels| {
            let column = column(span, columns, bucket.start);
            for &group in levels.changed.iter().filter(|_| bucket.start <= span.end) {
                let ((row, level), new) = (&mut rows[group], &levels.all[group]);
                if row.len() <= column {
                    row.resize(column, *level);
                    row.push(0);
                }
                (row[column], *level) = (new.high.max(row[column]), new.end());
            }
        });
        rows.iter_mut().for_each(|(row, level)| row.resize(columns, *level));
        rows.into_iter().map(|it| it.0).collect()
    }

    /// For each group, the columns in which it rose clearly above both edges, each with its highest.
    pub fn spikes_by_column(
        &self,
        columns: &Columns,
        groups: usize,
        group_of: impl Fn(OriginId) -> Option<usize>,
    ) -> Vec<Vec<(usize, u64)>> {
        let mut all: Vec<Vec<Spike<()>>> = (0..groups).map(|_| Vec::new()).collect();
        self.each_level(columns.end(), groups, group_of, |bucket, levels| {
            for &group in levels.changed.iter().filter(|&&group| group < groups) {
                Spike::note(&mut all[group], columns.of(bucket.start), &levels.all[group], || ());
            }
        });
        let clear = |all: Vec<Spike<()>>| all.into_iter().filter(Spike::is_clear);
        all.into_iter().map(|it| clear(it).map(|it| (it.column, it.high)).collect()).collect()
    }

    /// The highest moment of each column in which the sum rose clearly above both edges, with each
    /// group's part. The last group also gets the part whose origin is unknown.
    pub fn spikes(
        &self,
        columns: &Columns,
        groups: usize,
        group_of: impl Fn(OriginId) -> usize,
    ) -> Vec<(Time, Vec<u64>)> {
        let mut all = Vec::new();
        let visit = |Span { start, end }, levels: &Levels| {
            let column = columns.of(start);
            let end = end.min(columns.edges[column + 1]).max(start);
            let middle = Time(start.0.midpoint(end.0));
            Spike::note(&mut all, column, levels.total(), || (middle, parts(levels)));
        };
        self.each_level(columns.end(), groups, |id| Some(group_of(id)), visit);
        all.into_iter().filter(Spike::is_clear).map(|it| it.detail).collect()
    }
}

/// Divides the highest sum of a bucket among the groups.
fn parts(levels: &Levels) -> Vec<u64> {
    let (total, groups) = levels.all.split_last().expect("the sum has a level");
    let rise = |it: &Level| it.high - it.end();
    let share = rise(total) as f64 / saturating_sum(groups.iter().map(rise)).max(1) as f64;
    let part = |it: &Level| it.end().saturating_add((rise(it) as f64 * share.min(1.0)) as u64);
    let mut parts = groups.iter().map(part).collect_vec();
    let unknown = total.high.saturating_sub(saturating_sum(parts.iter().copied()));
    parts.last_mut().into_iter().for_each(|it| *it = it.saturating_add(unknown));
    parts
}

/// The highest of one column so far.
struct Spike<T> {
    column: usize,
    /// The live bytes at the column's two edges.
    edges: [u64; 2],
    high: u64,
    detail: T,
}

impl<T> Spike<T> {
    fn note(all: &mut Vec<Self>, column: usize, level: &Level, detail: impl FnOnce() -> T) {
        match all.last_mut().filter(|it| it.column == column) {
            Some(spike) => {
                spike.edges[1] = level.end();
                if level.high > spike.high {
                    (spike.high, spike.detail) = (level.high, detail());
                }
            }
            None => {
                all.pop_if(|it| !it.is_clear());
                let edges = [level.start.max(0).cast_unsigned(), level.end()];
                all.push(Self { column, edges, high: level.high, detail: detail() });
            }
        }
    }

    fn is_clear(&self) -> bool {
        self.high - self.high / 64 > self.edges[0].max(self.edges[1])
    }
}
