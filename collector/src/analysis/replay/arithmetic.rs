//! Small steps on amounts and times that the whole analysis shares.

use itertools::Itertools;

use crate::trace::{Amount, ProcessId, Span, Time, Trace};

/// Apportioning, or a damaged trace, can take a sum below zero.
pub fn at_least_zero(amount: Amount) -> Amount {
    let clamp = |value: u64| value.cast_signed().max(0).cast_unsigned();
    Amount { count: clamp(amount.count), bytes: clamp(amount.bytes) }
}

/// A sum that no trace can make overflow.
pub fn saturating_sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// In nanoseconds, and at least 1.
pub fn length(span: Span) -> u64 {
    span.end.0.saturating_sub(span.start.0).max(1)
}

/// The start of the bucket that holds a time, or the time itself if none does.
pub fn bucket_start(trace: &Trace, time: Time) -> Time {
    let holder = trace.buckets.get(trace.buckets.partition_point(|it| it.span.end <= time));
    holder.map_or(time, |bucket| bucket.span.start.min(time))
}

pub fn mean_size(amount: Amount) -> u64 {
    amount.bytes / amount.count.max(1)
}

/// The first `rows` items of a list, and the number and sum of the others if there are any.
pub fn first_and_rest<T>(
    items: &[T],
    rows: usize,
    amount: impl Fn(&T) -> Amount,
) -> (&[T], Option<(u64, Amount)>) {
    let (first, rest) = items.split_at(rows.min(items.len()));
    (first, (!rest.is_empty()).then(|| (rest.len() as u64, rest.iter().map(amount).sum())))
}

/// How many different pids these process images have.
pub fn pid_count(trace: &Trace, images: impl Iterator<Item = ProcessId>) -> usize {
    images.map(|id| trace.processes[id].pid).unique().count()
}
