//! Each origin's share of a peak.
//!
//! A peak lies inside a bucket. Its record has *corrections*: by how much each origin's live blocks
//! at that instant differed from those at the end of the bucket.

use super::arithmetic::at_least_zero;
use super::births::BirthRange;
use super::ended::ended_before;
use super::sums::{self, OriginSums};
use crate::trace::{Amount, Bucket, Chunk, OriginId, PeakAt, ProcessId, Table, Trace};

/// Each origin's share of one peak. `sums` are those up to the end of its bucket.
pub fn at_peak(
    trace: &Trace,
    range: &BirthRange,
    at: &PeakAt,
    sums: &Table<OriginId, OriginSums>,
) -> Table<OriginId, Amount> {
    shares(trace, range, &[at], sums, |process| match at.peak.process {
        Some(own) => own == process,
        None => !ended_before(trace, process, at.peak.time),
    })
}

/// Each origin's share of its own process's peak.
pub fn at_own_peaks(trace: &Trace, range: &BirthRange) -> Table<OriginId, Amount> {
    let own = |process| trace.buckets.peak(Some(process));
    let mut peaks: Vec<_> = trace.processes.entries().filter_map(|(id, _)| own(id)).collect();
    peaks.sort_by_key(|at| at.bucket);
    let sums = sums::after(trace, range, |process| own(process).map_or(0, |at| at.bucket + 1));
    shares(trace, range, &peaks, &sums, |process| own(process).is_some())
}

/// Applies the peaks' corrections to what is live at the end of their buckets. `peaks` are in the
/// order of their buckets.
fn shares(
    trace: &Trace,
    range: &BirthRange,
    peaks: &[&PeakAt],
    sums: &Table<OriginId, OriginSums>,
    takes_part: impl Fn(ProcessId) -> bool,
) -> Table<OriginId, Amount> {
    let takes_part = |origin: OriginId| takes_part(trace.origins[origin].process);
    let mut live: Table<OriginId, Amount> = (sums.entries())
        .map(|(origin, sums)| if takes_part(origin) { sums.live } else { Amount::ZERO })
        .collect();
    let mut correct = |peaks: &[&PeakAt], part: &dyn Fn(OriginId, Amount) -> Amount| {
        let corrections = peaks.iter().flat_map(|at| &at.peak.corrections);
        for share in corrections.filter(|share| takes_part(share.origin)) {
            live[share.origin] += part(share.origin, share.amount);
        }
    };
    if range.span == BirthRange::ALL {
        correct(peaks, &|_, amount| amount);
    } else {
        let runs = peaks.chunk_by(|a, b| a.bucket == b.bucket);
        let buckets = trace.read_buckets(runs.clone().map(|run| run[0].bucket));
        for (run, (_, bucket)) in runs.zip(buckets) {
            correct(run, &|origin, amount| correction(&bucket, range, origin, amount));
        }
    }
    live
}

/// The part of a correction that lies in `range`. A correction has no time of birth: a negative
/// one stands for births in its bucket, a positive one for some of that bucket's deaths.
fn correction(bucket: &Bucket, range: &BirthRange, origin: OriginId, amount: Amount) -> Amount {
    if amount.bytes.cast_signed() < 0 {
        return if range.holds(bucket.span) { amount } else { Amount::ZERO };
    }
    let births = bucket.births.binary_search_by_key(&origin, |births| births.origin);
    let brief = births.map_or(0.0, |index| bucket.births[index].died.bytes as f64);
    let chunks = deaths_of(bucket, origin);
    let mut pass = range.pass();
    let (old, old_inside) = chunks.fold((0.0, 0.0), |(all, inside), chunk| {
        (all + chunk.amount.bytes as f64, inside + at_least_zero(pass.part(chunk)).bytes as f64)
    });
    // Memory is freed after a peak rather than before it, so older blocks explain it first.
    let bytes = (amount.bytes as f64).max(1.0);
    let young = (bytes - old).clamp(0.0, brief);
    let inside = (bytes - young) * old_inside / old.max(1.0);
    match (inside + if range.holds(bucket.span) { young } else { 0.0 }) / bytes {
        1.0.. => amount,
        fraction => {
            // That part of the blocks, at their mean size.
            let count = (amount.count as f64 * fraction).round() as u64;
            let bytes =
                u128::from(amount.bytes) * u128::from(count) / u128::from(amount.count.max(1));
            Amount { count, bytes: bytes as u64 }
        }
    }
}

/// The chunks of an origin that died in a bucket. Their number is capped, to bound the work.
pub fn deaths_of(bucket: &Bucket, origin: OriginId) -> impl Iterator<Item = &Chunk> {
    let first = bucket.deaths.partition_point(|chunk| chunk.origin < origin);
    bucket.deaths[first..].iter().take_while(move |it| it.origin == origin).take(1024)
}
