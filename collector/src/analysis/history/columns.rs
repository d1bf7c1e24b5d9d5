//! The run cut into columns of time that start and end between buckets, so that what was born in
//! any run of columns is what `--born-after` and `--born-before` would give.

use std::sync::OnceLock;

use crate::analysis::Selection;
use crate::analysis::replay::{Apportioner, bucket_start, ended_before, length, saturating_sum};
use crate::trace::{ProcessId, Span, Table, Time, Trace};

/// Widths in milliseconds that are multiples of the usual buckets'.
const ROUND_WIDTHS: [u64; 14] =
    [1, 2, 5, 10, 20, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 30_000];
const MINUTE: u64 = 60_000;

pub struct Columns {
    /// At least two, rising.
    pub edges: Vec<Time>,
    apportioner: OnceLock<Apportioner>,
}

impl Columns {
    pub fn count(&self) -> usize {
        self.edges.len() - 1
    }

    /// Times outside the run belong to the first or last column.
    pub fn of(&self, time: Time) -> usize {
        self.edges[1..self.count()].partition_point(|&edge| edge <= time)
    }

    /// The first and the last column that a span touches.
    pub(super) fn touched(&self, span: Span) -> (usize, usize) {
        (self.of(span.start), self.of(Time(span.end.0 - 1)))
    }

    /// For the chunks that were born in more than one column.
    pub(super) fn apportioner(&self, trace: &Trace) -> &Apportioner {
        self.apportioner.get_or_init(|| Apportioner::new(trace, &self.edges[1..self.count()]))
    }
}

impl Selection<'_> {
    /// About `most` columns or fewer, of a round width where the buckets allow it. The latest
    /// snapshots are edges too.
    pub fn columns(&self, most: usize) -> Columns {
        let Span { start, end } = self.span();
        let end = end.max(Time(1));
        let span = Span { start: start.min(Time(end.0 - 1)), end };
        let least = length(span).div_ceil(most as u64 * 1_000_000);
        let round = ROUND_WIDTHS.into_iter().find(|&width| width >= least);
        let width = Time::from_millis(round.unwrap_or(least.next_multiple_of(MINUTE))).0;
        let mut edges: Vec<Time> = (span.start.0 / width..=span.end.0 / width)
            .map(|step| bucket_start(self.trace, Time(step * width)))
            .chain(self.trace.snapshots.iter().rev().take(most / 4).map(|it| it.time))
            .chain([self.range.span.start, self.range.span.end])
            .filter(|&edge| span.start < edge && edge < span.end)
            .chain([span.start, span.end])
            .collect();
        edges.sort_unstable();
        edges.dedup();
        Columns { edges, apportioner: OnceLock::new() }
    }

    /// The resident bytes of the chosen processes at the end of each column; 0 if unknown.
    pub fn resident_curve(&self, columns: &Columns) -> Vec<u64> {
        let mut latest: Table<ProcessId, u64> = self.has_process.iter().map(|_| 0).collect();
        let mut buckets = self.trace.buckets.iter().peekable();
        let at = |&end: &Time| {
            while let Some(bucket) = buckets.next_if(|bucket| bucket.span.start < end) {
                bucket.resident.iter().for_each(|&(process, bytes)| latest[process] = bytes);
            }
            let runs = |id| self.has_process[id] && !ended_before(self.trace, id, end);
            saturating_sum(latest.entries().filter(|it| runs(it.0)).map(|it| *it.1))
        };
        columns.edges[1..].iter().map(at).collect()
    }
}
