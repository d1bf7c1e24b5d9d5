//! Decides whether a function is a shared helper from how its blocks behave, whatever its name.
//!
//! A helper does little itself and leaves the decisions to its callers: how large a block is, or
//! how long it is kept. Each further step outwards needs stronger evidence, or every site would
//! end up in `main`.

use std::iter::Sum;

use crate::trace::{BucketEntry, OriginId, Table, Time, Totals, Trace};

/// The most helpers that are recognised by behaviour in one site.
const MAX_DEPTH: usize = 4;
/// How many wrappers with a single caller are looked through.
pub(super) const MAX_CHAIN: usize = 2;
/// With so many calling functions, even those that allocate little are evidence.
const WIDE_USE: usize = 4;

/// What the blocks of some origins were like over the whole run.
#[derive(Clone, Copy, Default)]
pub(super) struct Behaviour {
    count: f64,
    pub bytes: f64,
    freed: f64,
    /// Freed within a twentieth of the run.
    freed_soon: f64,
}

pub(super) fn behaviours(trace: &Trace) -> Table<OriginId, Behaviour> {
    let behaviour = |(origin, _)| {
        let Totals { born, live, .. } = trace.buckets.totals(origin);
        let freed = (born - live).count as f64;
        Behaviour { count: born.count as f64, bytes: born.bytes as f64, freed, freed_soon: freed }
    };
    let mut all: Table<OriginId, Behaviour> = trace.origins.entries().map(behaviour).collect();
    let soon = trace.last_time().0 / 20;
    let is_late = |born: Time, died: Time| died.0.saturating_sub(born.0) > soon;
    let may_be_late =
        |it: &BucketEntry| it.deaths_born.is_some_and(|born| is_late(born.start, it.span.start));
    for (_, bucket) in trace.read_buckets(trace.buckets_where(may_be_late)) {
        for chunk in bucket.deaths.iter().filter(|it| is_late(it.born.end, bucket.span.start)) {
            all[chunk.origin].freed_soon -= chunk.amount.count as f64;
        }
    }
    all
}

impl Sum for Behaviour {
    fn sum<All: Iterator<Item = Self>>(all: All) -> Self {
        all.fold(Self::default(), |a, b| Self {
            count: a.count + b.count,
            bytes: a.bytes + b.bytes,
            freed: a.freed + b.freed,
            freed_soon: a.freed_soon + b.freed_soon,
        })
    }
}

/// A line that may be a helper's.
pub(super) struct HelperCandidate {
    /// 1 if there are at most named wrappers between it and the allocator.
    pub depth: usize,
    /// How many lines of its function lead to allocations.
    pub lines: usize,
    pub calling_functions: usize,
    /// One for each calling line.
    pub callers: Vec<Behaviour>,
}

impl HelperCandidate {
    pub fn is_helper(&self) -> bool {
        let all = || self.callers.iter();
        match self.depth {
            1 if self.lines == 1 && self.calling_functions > 1 => true,
            1 => self.lines <= 8 && (sizes_differ(all(), 1.25) || lifetimes_differ(all())),
            2..=MAX_DEPTH if self.lines <= 4 && self.calling_functions >= WIDE_USE => {
                sizes_differ(all(), 2.0) || lifetimes_differ(all())
            }
            2..=MAX_DEPTH if self.lines <= 2 => self.main_callers_differ(),
            _ => false,
        }
    }

    /// Whether the functions from here to the allocator merely make what their callers ask for.
    pub fn ends_chain_of_wrappers(&self) -> bool {
        let is_widely_used = self.calling_functions >= WIDE_USE;
        self.depth <= 2
            && self.lines <= 2
            && ((is_widely_used && sizes_differ(self.callers.iter(), 2.0))
                || self.main_callers_differ())
    }

    /// Compares the callers with at least a twentieth of the blocks, of the bytes, or of the blocks
    /// that last. A slow leak has few blocks but most of those that last.
    fn main_callers_differ(&self) -> bool {
        let total: Behaviour = self.callers.iter().copied().sum();
        let lasting = |it: &Behaviour| it.count - it.freed_soon;
        let main = self.callers.iter().filter(|it| {
            it.count * 20.0 >= total.count
                || it.bytes * 20.0 >= total.bytes
                || (lasting(it) >= 10.0 && lasting(it) * 20.0 >= lasting(&total))
        });
        sizes_differ(main.clone(), 2.0) || lifetimes_differ(main)
    }
}

fn sizes_differ<'a>(callers: impl Iterator<Item = &'a Behaviour>, factor: f64) -> bool {
    let (least, most) = extremes(callers, |caller| caller.bytes);
    most > 0.0 && most >= least * factor
}

fn lifetimes_differ<'a>(callers: impl Iterator<Item = &'a Behaviour> + Clone) -> bool {
    [extremes(callers.clone(), |it| it.freed), extremes(callers, |it| it.freed_soon)]
        .iter()
        .any(|(least, most)| most - least >= 0.2)
}

/// The least and the most that a total comes to per block, among the callers.
fn extremes<'a>(
    callers: impl Iterator<Item = &'a Behaviour>,
    total: impl Fn(&Behaviour) -> f64,
) -> (f64, f64) {
    (callers.filter(|caller| caller.count > 0.0))
        .map(|caller| total(caller) / caller.count)
        .fold((f64::INFINITY, 0.0), |(least, most), mean| (least.min(mean), f64::max(most, mean)))
}
