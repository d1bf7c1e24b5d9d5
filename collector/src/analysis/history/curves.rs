//! Live bytes over time, for any grouping of origins, in a fixed number of columns.

use crate::analysis::Selection;
use crate::analysis::replay::{BirthRange, bucket_start, end_before, length, life, sums};
use crate::trace::{Amount, OriginId, Span, Time};

/// Which of some equal columns over a span holds a time.
pub(super) fn column(span: Span, columns: usize, time: Time) -> usize {
    let fraction = time.0.saturating_sub(span.start.0) as f64 / length(span) as f64;
    ((fraction * columns as f64) as usize).min(columns - 1)
}

impl Selection<'_> {
    /// From the start of the first chosen process to the end of the last.
    pub fn span(&self) -> Span {
        (self.trace.processes.entries())
            .filter(|&(id, _)| self.has_process[id])
            .map(|(id, _)| life(self.trace, id))
            .reduce(Span::union)
            .unwrap_or(Span { start: Time(0), end: self.trace.ending_time() })
    }

    /// Calls `visit` with each change to the chosen live blocks, in order for each origin. A change
    /// has the time of its bucket's start; a decrease is a wrapped amount.
    /// Only the changes from `since` on are given. A process that ends before `until` frees what it left.
    pub fn changes(&self, since: Time, until: Time, mut visit: impl FnMut(Time, OriginId, Amount)) {
        self.bucket_changes(&self.range, since, &mut visit);
        let ends = self.process_end_changes(&self.range, |_| until);
        ends.filter(|&(time, ..)| time >= since).for_each(|(time, id, left)| visit(time, id, left));
    }

    fn bucket_changes(
        &self,
        range: &BirthRange,
        since: Time,
        mut visit: impl FnMut(Time, OriginId, Amount),
    ) {
        // What a range takes of a merged chunk depends on the chunks before it.
        let first = if range.span == BirthRange::ALL { since } else { Time(0) };
        let indexes = self.trace.buckets_where(|it| it.span.start >= first && range.concerns(it));
        let mut pass = range.pass();
        for (_, bucket) in self.trace.read_buckets(indexes) {
            pass.changes(&bucket, |origin, change| {
                if self.has_origin[origin] && bucket.span.start >= since {
                    visit(bucket.span.start, origin, change);
                }
            });
        }
    }

    /// What the chosen processes give up by ending before `until`.
    pub(super) fn process_end_changes(
        &self,
        range: &BirthRange,
        until: impl Fn(OriginId) -> Time,
    ) -> impl Iterator<Item = (Time, OriginId, Amount)> {
        let sums = sums::at_end(self.trace, range);
        self.chosen_origins.iter().filter_map(move |&id| {
            let end = end_before(self.trace, self.trace.origins[id].process, until(id))?;
            let left = Some(sums(id).live).filter(|&left| left != Amount::ZERO)?;
            // It counts from its bucket's start like any other change, or it would seem to overlap
            // the next process's blocks.
            Some((bucket_start(self.trace, end), id, Amount::ZERO - left))
        })
    }

    /// For each group, its live bytes at the end of each column of its own span, counting the blocks
    /// born in `range`. `group_of` gives an index into `spans`.
    pub(crate) fn history(
        &self,
        range: &BirthRange,
        spans: &[Span],
        columns: usize,
        group_of: impl Fn(OriginId) -> Option<usize>,
    ) -> Vec<Vec<u64>> {
        let mut rows = vec![vec![0u64; columns]; spans.len()];
        let until = |origin| group_of(origin).map_or(Time(0), |group| spans[group].end);
        // Most changes have the time and span of the one before.
        let mut last = (BirthRange::ALL, Time(0), 0);
        let mut add = |time, group: Option<usize>, change: Amount| {
            if let Some(group) = group.filter(|&group| time <= spans[group].end) {
                if (last.0, last.1) != (spans[group], time) {
                    last = (spans[group], time, column(spans[group], columns, time));
                }
                rows[group][last.2] = rows[group][last.2].wrapping_add(change.bytes);
            }
        };
        let is_total = range.span == BirthRange::ALL
            && !self.has_origin.is_empty()
            && self.has_origin.entries().all(|(id, &kept)| kept && group_of(id) == Some(0));
        if is_total {
            self.trace.buckets.iter().for_each(|it| add(it.span.start, Some(0), it.growth));
        } else {
            self.bucket_changes(range, Time(0), |time, id, change| add(time, group_of(id), change));
        }
        let ends = self.process_end_changes(range, until);
        ends.for_each(|(time, id, change)| add(time, group_of(id), change));
        for row in &mut rows {
            let mut sum = 0u64;
            for cell in row {
                sum = sum.wrapping_add(*cell);
                *cell = sum.cast_signed().max(0).cast_unsigned();
            }
        }
        rows
    }

    /// The highest live bytes in each column of the origins that pass `keep`, for drawing. It has no
    /// more columns than buckets. `peak` is their share of the peak.
    pub fn curve(&self, columns: usize, peak: u64, keep: impl Fn(OriginId) -> bool) -> Vec<u64> {
        let span = self.span();
        let widths = self.trace.buckets.iter().map(|it| it.span.end.0 - it.span.start.0);
        let buckets = length(span).div_ceil(widths.min().unwrap_or(u64::MAX));
        let columns = columns.min(buckets as usize).max(1);
        let mut rows = self.highest(span, columns, 1, |id| keep(id).then_some(0));
        self.with_peak(rows.remove(1), span, peak)
    }

    /// A curve over `span` in which the column of the peak shows at least `bytes`.
    pub fn with_peak(&self, mut curve: Vec<u64>, span: Span, bytes: u64) -> Vec<u64> {
        if let Some(time) = self.peak_time {
            // What its bucket frees after the peak counts from the bucket's start.
            let column = column(span, curve.len(), bucket_start(self.trace, time));
            curve[column] = bytes.max(curve[column]);
        }
        curve
    }
}
