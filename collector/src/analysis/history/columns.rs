//! The run cut into columns of time that start and end between buckets, so that what was born in
//! any run of columns is what `--born-after` and `--born-before` would give.

use std::cmp::Reverse;
use std::sync::OnceLock;

use crate::analysis::Selection;
use crate::analysis::replay::{Apportioner, bucket_start, length};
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

    pub fn end(&self) -> Time {
        self.edges[self.count()]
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

    /// The highest resident bytes of the chosen processes in each column; 0 if unknown.
    pub fn resident_curve(&self, columns: &Columns) -> Vec<u64> {
        // `None` for a process that is not chosen, or has ended.
        let mut latest: Table<ProcessId, Option<u64>> =
            self.has_process.iter().map(|it| it.then_some(0)).collect();
        let mut ends = Vec::from_iter(self.trace.process_ends.iter().flatten());
        ends.sort_unstable_by_key(|it| Reverse(it.time));
        let (mut buckets, mut sum) = (self.trace.buckets.iter().peekable(), 0u64);
        let highest = |&edge: &Time| {
            let mut highest = None;
            while let Some(bucket) = buckets.next_if(|bucket| bucket.span.start < edge) {
                for &(process, bytes) in &bucket.resident {
                    if let Some(old) = &mut latest[process] {
                        sum = sum.wrapping_add(bytes).wrapping_sub(std::mem::replace(old, bytes));
                    }
                }
                while let Some(end) = ends.pop_if(|it| it.time < bucket.span.end.min(edge)) {
                    sum = sum.wrapping_sub(latest[end.process].take().unwrap_or(0));
                }
                highest = highest.max(Some(sum));
            }
            highest.unwrap_or(sum)
        };
        columns.edges[1..].iter().map(highest).collect()
    }
}
