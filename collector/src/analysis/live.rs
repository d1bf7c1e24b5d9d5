//! What each origin has live at an instant, replayed from the buckets.

use super::births::{BirthRange, scale};
use crate::trace::{Amount, Bucket, OriginId, Peak, ProcessId, Table, Time, Trace};

/// A peak record and the index of its bucket.
#[derive(Clone, Copy)]
pub(super) struct PeakAt<'t> {
    pub bucket: usize,
    pub peak: &'t Peak,
}

pub(super) struct Peaks<'t> {
    pub overall: Option<PeakAt<'t>>,
    pub by_process: Table<ProcessId, Option<PeakAt<'t>>>,
}

impl<'t> Peaks<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let by_process = trace.processes.iter().map(|_| None).collect();
        let mut peaks = Self { overall: None, by_process };
        for (index, bucket) in trace.buckets.iter().enumerate() {
            for peak in &bucket.peaks {
                let slot = peak.process.map_or(&mut peaks.overall, |id| &mut peaks.by_process[id]);
                *slot = Some(PeakAt { bucket: index, peak });
            }
        }
        peaks
    }
}

/// Calls `visit` with each change that a bucket makes to the live blocks born in `range`.
pub(super) fn changes(
    bucket: &Bucket,
    range: &BirthRange,
    mut visit: impl FnMut(OriginId, Amount),
) {
    if range.holds(bucket) {
        for births in bucket.births.iter().filter(|births| births.born != births.died) {
            visit(births.origin, births.born - births.died);
        }
    }
    let is_whole = range.span == BirthRange::ALL;
    for chunks in bucket.deaths.chunk_by(|a, b| a.origin == b.origin) {
        let parts = chunks.iter().map(|it| if is_whole { it.amount } else { range.part(it) });
        visit(chunks[0].origin, Amount::ZERO - parts.sum());
    }
}

/// What is live once each process has gone through its given number of buckets.
pub(super) fn after(
    trace: &Trace,
    range: &BirthRange,
    buckets: impl Fn(ProcessId) -> usize,
) -> Table<OriginId, Amount> {
    let limits: Table<OriginId, usize> =
        trace.origins.iter().map(|origin| buckets(origin.process)).collect();
    let mut live: Table<OriginId, Amount> = trace.origins.iter().map(|_| Amount::ZERO).collect();
    let last = limits.iter().copied().max().unwrap_or(0);
    for (index, bucket) in trace.buckets.iter().enumerate().take(last) {
        changes(bucket, range, |origin, change| {
            if index < limits[origin] {
                live[origin] += change;
            }
        });
    }
    live
}

/// Each origin's share of one of `peaks`: its own process's, or else the overall one.
pub(super) fn at_peaks(
    trace: &Trace,
    range: &BirthRange,
    peaks: &[PeakAt],
) -> Table<OriginId, Amount> {
    let overall = peaks.iter().find(|at| at.peak.process.is_none());
    let mut buckets: Table<ProcessId, usize> = (trace.processes.entries())
        .map(|(id, _)| overall.filter(|at| !ended_before(trace, id, at.peak.time)))
        .map(|at| at.map_or(0, |at| at.bucket + 1))
        .collect();
    for at in peaks {
        if let Some(process) = at.peak.process {
            buckets[process] = at.bucket + 1;
        }
    }
    let mut live = after(trace, range, |process| buckets[process]);
    for at in peaks {
        for share in &at.peak.corrections {
            if buckets[trace.origins[share.origin].process] != 0 {
                let bucket = &trace.buckets[at.bucket];
                live[share.origin] += correction(bucket, range, share.origin, share.amount);
            }
        }
    }
    live
}

/// The part of a correction that lies in `range`. A correction has no time of birth: a negative
/// one stands for births in its bucket, a positive one for some of that bucket's deaths.
fn correction(bucket: &Bucket, range: &BirthRange, origin: OriginId, amount: Amount) -> Amount {
    if range.span == BirthRange::ALL {
        return amount;
    }
    if amount.bytes.cast_signed() < 0 {
        return if range.holds(bucket) { amount } else { Amount::ZERO };
    }
    let births = bucket.births.binary_search_by_key(&origin, |births| births.origin);
    let brief = births.map_or(0.0, |index| bucket.births[index].died.bytes as f64);
    let first = bucket.deaths.partition_point(|chunk| chunk.origin < origin);
    let chunks = bucket.deaths[first..].iter().take_while(|it| it.origin == origin).take(1024);
    let (old, old_inside) = chunks.fold((0.0, 0.0), |(all, inside), chunk| {
        (all + chunk.amount.bytes as f64, inside + range.part(chunk).bytes as f64)
    });
    // Memory is freed after a peak rather than before it, so older blocks explain it first.
    let bytes = (amount.bytes as f64).max(1.0);
    let young = (bytes - old).clamp(0.0, brief);
    let inside = (bytes - young) * old_inside / old.max(1.0);
    match (inside + if range.holds(bucket) { young } else { 0.0 }) / bytes {
        1.0.. => amount,
        fraction => scale(amount, fraction),
    }
}

pub(super) fn ended_before(trace: &Trace, process: ProcessId, time: Time) -> bool {
    trace.process_ends[process].as_ref().is_some_and(|end| end.time < time)
}

/// Apportioning, or a damaged trace, can take a sum below zero.
pub(super) fn at_least_zero(amount: Amount) -> Amount {
    let clamp = |value: u64| value.cast_signed().max(0).cast_unsigned();
    Amount { count: clamp(amount.count), bytes: clamp(amount.bytes) }
}
