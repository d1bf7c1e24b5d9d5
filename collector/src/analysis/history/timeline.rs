//! Live bytes at single instants: at each snapshot, and at the points of a drawn history.
//!
//! The instants are those whose figures a trace knows exactly: ends of buckets, and the peak.

use super::columns::Columns;
use crate::analysis::replay::at_least_zero;
use crate::analysis::{Figures, Moment, Selection};
use crate::trace::{Amount, OriginId, Snapshot, Time};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PointKind {
    Start,
    BucketEnd,
    Peak,
    /// The chosen moment.
    Last,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub time: Time,
    pub kind: PointKind,
}

pub struct SnapshotFigures<'t> {
    pub snapshot: &'t Snapshot,
    pub live: Amount,
    pub graphs: usize,
}

impl<'t> Selection<'t> {
    /// About `limit` points, evenly spread from the start to the chosen moment.
    pub fn timeline(&self, limit: u64) -> Vec<Point> {
        let span = self.span();
        let last = self.time.min(span.end);
        let first = span.start.min(last);
        let step = ((last.0 - first.0) / limit).max(1);
        let ends = self.trace.buckets.iter().map(|bucket| bucket.span.end);
        let mut points: Vec<_> = (ends.filter(|&time| first < time && time < last))
            .map(|time| Point { time, kind: PointKind::BucketEnd })
            .collect();
        points.dedup_by_key(|point| (point.time.0 - first.0) / step);
        points.push(Point { time: first, kind: PointKind::Start });
        let peak = self.peak_time.filter(|time| (first..=last).contains(time));
        points.extend(peak.map(|time| Point { time, kind: PointKind::Peak }));
        if peak.is_none() || self.query.at != Moment::Peak {
            points.push(Point { time: last, kind: PointKind::Last });
        }
        points.sort_unstable();
        points
    }

    /// For each of some points of a timeline, in order, the live bytes of each group.
    pub fn live_bytes_at(
        &self,
        points: &[Point],
        groups: usize,
        group_of: impl Fn(OriginId) -> usize,
    ) -> Vec<Vec<u64>> {
        let mut rows = vec![vec![0u64; groups]; points.len()];
        let last = self.time.min(self.span().end);
        self.changes(Time(0), last, |time, origin, change| {
            let row = points.partition_point(|point| match point.kind {
                PointKind::Last => point.time < time,
                _ => point.time <= time,
            });
            if let Some(row) = rows.get_mut(row) {
                row[group_of(origin)] = row[group_of(origin)].wrapping_add(change.bytes);
            }
        });
        let mut sums = vec![0u64; groups];
        for (point, row) in points.iter().zip(&mut rows) {
            for (sum, cell) in sums.iter_mut().zip(row.iter_mut()) {
                *sum = sum.wrapping_add(*cell);
                *cell = sum.cast_signed().max(0).cast_unsigned();
            }
            // The end is left to the sums, as the moment `end` also counts processes that ended long before.
            let known: fn(&Figures) -> u64 = match point.kind {
                PointKind::Start => |_| 0,
                PointKind::Peak => |figures| figures.peak.bytes,
                PointKind::Last if self.query.at != Moment::End => |figures| figures.live.bytes,
                PointKind::Last | PointKind::BucketEnd => continue,
            };
            row.fill(0);
            for (origin, figures) in self.origins() {
                row[group_of(origin)] = row[group_of(origin)].wrapping_add(known(figures));
            }
        }
        rows
    }

    /// For each group, the columns in which its live bytes change, each with the change. This is a
    /// history for many groups, most of which seldom change.
    pub fn changes_by_column(
        &self,
        columns: &Columns,
        groups: usize,
        group_of: impl Fn(OriginId) -> Option<usize>,
    ) -> Vec<Vec<(usize, i64)>> {
        let mut all: Vec<Vec<(usize, i64)>> = vec![Vec::new(); groups];
        let end = columns.edges[columns.count()];
        self.changes(Time(0), end, |time, origin, change| {
            let Some(group) = group_of(origin) else { return };
            let (changes, column) = (&mut all[group], columns.of(time));
            let at = changes.binary_search_by_key(&column, |it| it.0).unwrap_or_else(|at| {
                changes.insert(at, (column, 0));
                at
            });
            changes[at].1 = changes[at].1.wrapping_add(change.bytes.cast_signed());
        });
        all.iter_mut().for_each(|changes| changes.retain(|&(_, change)| change != 0));
        all
    }

    /// The snapshots up to the chosen moment, oldest first.
    pub fn snapshots(&self) -> Vec<SnapshotFigures<'t>> {
        let is_past = |it: &&Snapshot| self.query.at == Moment::End || it.time <= self.time;
        let mut snapshots: Vec<_> = self.trace.snapshots.iter().filter(is_past).collect();
        snapshots.sort_by_key(|snapshot| snapshot.time);
        let mut changes = vec![Amount::ZERO; snapshots.len() + 1];
        self.changes(Time(0), Time(u64::MAX), |time, _, change| {
            changes[snapshots.partition_point(|it| it.time <= time)] += change
        });
        let mut sum = Amount::ZERO;
        let figures = snapshots.into_iter().zip(changes).map(|(snapshot, change)| {
            sum += change;
            let graphs = self.trace.graphs.iter().filter(|it| snapshot.owns(&it.info)).count();
            SnapshotFigures { snapshot, live: at_least_zero(sum), graphs }
        });
        figures.collect()
    }
}
