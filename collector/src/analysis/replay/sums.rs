//! Each origin's sums over the first so many buckets, with as few buckets read as can be.

use std::cell::OnceCell;

use super::births::BirthRange;
use crate::trace::{Amount, OriginId, ProcessId, Table, Totals, Trace};

#[derive(Clone, Copy, Default)]
pub struct OriginSums {
    pub born: Amount,
    /// With what an ended process left.
    pub live: Amount,
    /// How many blocks were freed within a millisecond.
    pub brief: u64,
}

/// For the blocks born in `range`, once each process has gone through its given number of buckets.
pub fn after(
    trace: &Trace,
    range: &BirthRange,
    buckets: impl Fn(ProcessId) -> usize,
) -> Table<OriginId, OriginSums> {
    let limits: Table<OriginId, usize> =
        trace.origins.iter().map(|origin| buckets(origin.process)).collect();
    let started = limits.iter().copied().filter(|&limit| limit > 0);
    let (least, most) = (started.clone().min().unwrap_or(0), started.max().unwrap_or(0));
    let count = trace.buckets.len();
    if range.span != BirthRange::ALL || most <= count - least {
        return add_up(trace, range, 0..most, |index, origin| index < limits[origin]);
    }
    // The end is nearer than the start, so the later buckets are taken from the totals.
    let is_later = |index, origin| (1..=index).contains(&limits[origin]);
    let mut all = add_up(trace, range, least..count, is_later);
    for (origin, _) in limits.entries().filter(|&(_, &limit)| limit > 0) {
        let (Totals { born, live, brief, .. }, later) = (trace.buckets.totals(origin), all[origin]);
        let brief = brief.wrapping_sub(later.brief);
        all[origin] = OriginSums { born: born - later.born, live: live - later.live, brief };
    }
    all
}

/// The same after all buckets. Without a range it reads none, and takes no time for an origin that
/// is not asked for.
pub fn at_end(trace: &Trace, range: &BirthRange) -> impl Fn(OriginId) -> OriginSums {
    let in_range = OnceCell::new();
    move |origin| {
        if range.span != BirthRange::ALL {
            return in_range.get_or_init(|| after(trace, range, |_| trace.buckets.len()))[origin];
        }
        let Totals { born, live, brief, .. } = trace.buckets.totals(origin);
        OriginSums { born, live, brief }
    }
}

/// `counts` says whether the bucket with an index counts for an origin.
fn add_up(
    trace: &Trace,
    range: &BirthRange,
    indexes: impl Iterator<Item = usize>,
    counts: impl Fn(usize, OriginId) -> bool,
) -> Table<OriginId, OriginSums> {
    let mut all = Table::from(vec![OriginSums::default(); trace.origins.len()]);
    let indexes = indexes.filter(|&index| range.concerns(&trace.buckets[index]));
    let mut pass = range.pass();
    for (index, bucket) in trace.read_buckets(indexes) {
        pass.changes(&bucket, |origin, change| {
            if counts(index, origin) {
                all[origin].live += change;
            }
        });
        if !range.holds(bucket.span) {
            continue;
        }
        for births in bucket.births.iter().filter(|it| counts(index, it.origin)) {
            all[births.origin].born += births.born;
        }
        for tally in bucket.brief_lifetimes().filter(|it| counts(index, it.origin)) {
            all[tally.origin].brief = all[tally.origin].brief.wrapping_add(tally.count);
        }
    }
    all
}
