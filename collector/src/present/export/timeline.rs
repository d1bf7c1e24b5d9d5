//! Live bytes at a limited number of instants, for the formats that draw a history.
//!
//! The instants are those whose figures a trace knows exactly: ends of buckets, and the peak.

use crate::analysis::{Figures, Moment, Selection};
use crate::trace::{OriginId, Time};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Start,
    BucketEnd,
    Peak,
    /// The chosen moment.
    Last,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub time: Time,
    pub kind: Kind,
}

/// About `limit` points, evenly spread from the start to the chosen moment.
pub fn points(selection: &Selection, limit: u64) -> Vec<Point> {
    let span = selection.span();
    let last = selection.time.min(span.end);
    let first = span.start.min(last);
    let step = ((last.0 - first.0) / limit).max(1);
    let ends = selection.trace.buckets.iter().map(|bucket| bucket.span.end);
    let mut points: Vec<_> = (ends.filter(|&time| first < time && time < last))
        .map(|time| Point { time, kind: Kind::BucketEnd })
        .collect();
    points.dedup_by_key(|point| (point.time.0 - first.0) / step);
    points.push(Point { time: first, kind: Kind::Start });
    let peak = selection.peak_time.filter(|time| (first..=last).contains(time));
    points.extend(peak.map(|time| Point { time, kind: Kind::Peak }));
    if peak.is_none() || selection.query.at != Moment::Peak {
        points.push(Point { time: last, kind: Kind::Last });
    }
    points.sort_unstable();
    points
}

/// For each of some points, in order, the live bytes of each group.
pub fn live_bytes(
    selection: &Selection,
    points: &[Point],
    groups: usize,
    group_of: impl Fn(OriginId) -> usize,
) -> Vec<Vec<u64>> {
    let mut rows = vec![vec![0u64; groups]; points.len()];
    let last = selection.time.min(selection.span().end);
    selection.changes(
        |_| last,
        |time, origin, change| {
            let row = points.partition_point(|point| match point.kind {
                Kind::Last => point.time < time,
                _ => point.time <= time,
            });
            if let Some(row) = rows.get_mut(row) {
                row[group_of(origin)] = row[group_of(origin)].wrapping_add(change.bytes);
            }
        },
    );
    let mut sums = vec![0u64; groups];
    for (point, row) in points.iter().zip(&mut rows) {
        for (sum, cell) in sums.iter_mut().zip(row.iter_mut()) {
            *sum = sum.wrapping_add(*cell);
            *cell = sum.cast_signed().max(0).cast_unsigned();
        }
        // The end is left to the sums, as the selection's adds up processes that ended long before.
        let known: fn(&Figures) -> u64 = match point.kind {
            Kind::Start => |_| 0,
            Kind::Peak => |figures| figures.peak.bytes,
            Kind::Last if selection.query.at != Moment::End => |figures| figures.live.bytes,
            Kind::Last | Kind::BucketEnd => continue,
        };
        row.fill(0);
        for (origin, figures) in selection.origins() {
            row[group_of(origin)] = row[group_of(origin)].wrapping_add(known(figures));
        }
    }
    rows
}
