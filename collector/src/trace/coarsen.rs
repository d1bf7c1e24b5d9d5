//! Merges old birth buckets, so that a trace grows with time and origins, never with events.

use super::{Chunk, Time};

/// A merged span of birth never crosses one of this many latest snapshots.
pub const KEPT_SPLITS: usize = 64;

/// Sorts `chunks`, and merges those of any origin that has more than about `limit`. The older the
/// blocks were at `now`, the wider the merged spans. None straddles one of `edges`.
pub fn coarsen(mut chunks: Vec<Chunk>, now: Time, edges: &[Time], limit: usize) -> Vec<Chunk> {
    chunks.sort_unstable_by_key(|chunk| (chunk.origin, chunk.type_id, chunk.born));
    let mut result = Vec::with_capacity(chunks.len());
    for group in chunks.chunk_by(|a, b| (a.origin, a.type_id) == (b.origin, b.type_id)) {
        // Each doubling of the age is split into at least 2^detail cells, aligned so that the
        // chunks of different buckets share their bounds.
        let cells = |detail: u32| {
            let cell = move |chunk: &Chunk| {
                let age = now.0.saturating_sub(chunk.born.start.0).max(1);
                let width = age.ilog2().saturating_sub(detail);
                let edges_before = edges.partition_point(|&it| it <= chunk.born.start);
                (width, chunk.born.start.0 >> width, edges_before)
            };
            group.chunk_by(move |a, b| cell(a) == cell(b))
        };
        if group.len() <= limit {
            result.extend_from_slice(group);
            continue;
        }
        let detail = (1..=limit.ilog2()).rev().find(|&detail| cells(detail).count() <= limit);
        result.extend(cells(detail.unwrap_or(0)).map(|cell| {
            let mut merged = cell[0];
            merged.born.end = cell.iter().fold(Time(0), |end, chunk| end.max(chunk.born.end));
            merged.amount = cell.iter().map(|chunk| chunk.amount).sum();
            merged
        }));
    }
    result
}
