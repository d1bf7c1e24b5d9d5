//! The sampling variance of each origin's figures.
//!
//! The trace has variances for births only, and any part of an origin gets its share of them. An
//! origin may keep its small blocks and free its large ones, though; so a live figure gets at
//! least the variance that blocks of its own mean size would have.

use crate::analysis::Figures;
use crate::analysis::replay::at_least_zero;
use crate::trace::{Amount, OriginId, Table, Trace};

/// Does nothing unless the trace is sampled.
pub(super) fn add(trace: &Trace, all: &mut Table<OriginId, Figures>) {
    let Some(distance) = trace.start.sample_bytes else { return };
    for (id, _) in trace.origins.entries() {
        let (run, figures) = (trace.buckets.totals(id), &mut all[id]);
        if figures.is_empty() {
            continue;
        }
        let rates = Rates::new(run.born, run.count_variance, run.bytes_variance);
        let allocations = figures.allocated.count as f32 * rates.per_block;
        let allocated_bytes = figures.allocated.bytes as f32 * rates.per_byte;
        let (live_count, live_bytes) = rates.of_part(figures.live, distance);
        let peak_bytes = rates.of_part(figures.peak, distance).1;
        figures.variances = [allocations, allocated_bytes, live_count, live_bytes, peak_bytes];
        figures.brief_variance = figures.brief as f32 * rates.per_block;
        figures.size_classes = run.size_classes;
    }
}

impl Figures {
    /// The variances of the count and of the bytes of some of these blocks.
    pub fn variances_of(&self, part: Amount, sample_bytes: u64) -> (f32, f32) {
        let [count, bytes, ..] = self.variances;
        Rates::new(self.allocated, count, bytes).of_part(part, sample_bytes)
    }
}

struct Rates {
    per_block: f32,
    per_byte: f32,
}

impl Rates {
    fn new(born: Amount, count_variance: f32, bytes_variance: f32) -> Self {
        Self {
            per_block: count_variance / born.count.max(1) as f32,
            per_byte: bytes_variance / born.bytes.max(1) as f32,
        }
    }

    fn of_part(&self, part: Amount, distance: u64) -> (f32, f32) {
        let Amount { count, bytes } = at_least_zero(part);
        let size = bytes as f32 / count.max(1) as f32;
        let odds = odds_against(size, distance as f32);
        (count as f32 * self.per_block.max(odds), bytes as f32 * self.per_byte.max(size * odds))
    }
}

/// How many blocks of this size are missed for each that is sampled.
fn odds_against(size: f32, distance: f32) -> f32 {
    if size >= distance { 0.0 } else { 1.0 / ((size + 1.0) / distance).exp_m1() }
}
