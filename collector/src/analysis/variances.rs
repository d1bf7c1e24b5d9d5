//! The sampling variance of each origin's figures.
//!
//! The trace has variances for births only, and any part of an origin gets its share of them. An
//! origin may keep its small blocks and free its large ones, though; so a live figure gets at
//! least the variance that blocks of its own mean size would have.

use super::Figures;
use crate::trace::{Amount, OriginId, Table, Trace};

/// Does nothing unless the trace is sampled.
pub(super) fn add(trace: &Trace, all: &mut Table<OriginId, Figures>) {
    let Some(distance) = trace.start.sample_bytes else { return };
    for (id, _) in trace.origins.entries() {
        let (run, figures) = (trace.buckets.totals(id), &mut all[id]);
        if figures.is_empty() {
            continue;
        }
        let per_block = run.count_variance / run.born.count.max(1) as f32;
        let per_byte = run.bytes_variance / run.born.bytes.max(1) as f32;
        let of_part = |part: Amount| {
            let size = part.bytes as f32 / part.count.max(1) as f32;
            let odds = odds_against(size, distance as f32);
            (part.count as f32 * per_block.max(odds), part.bytes as f32 * per_byte.max(size * odds))
        };
        let variances = &mut figures.variances;
        variances.allocations = figures.allocated.count as f32 * per_block;
        variances.allocated_bytes = figures.allocated.bytes as f32 * per_byte;
        (variances.live_count, variances.live_bytes) = of_part(figures.live);
        variances.peak_bytes = of_part(figures.peak).1;
        variances.brief = figures.brief as f32 * per_block;
        variances.size_classes = run.size_classes;
    }
}

/// How many blocks of this size are missed for each that is sampled.
fn odds_against(size: f32, distance: f32) -> f32 {
    if size >= distance { 0.0 } else { 1.0 / ((size + 1.0) / distance).exp_m1() }
}
