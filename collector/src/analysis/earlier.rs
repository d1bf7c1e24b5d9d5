//! The memory from before an attach. Only its size is known, and it is in no other figure.

use super::{Filter, Selection};
use crate::trace::Earlier;

impl Selection<'_> {
    /// Its bytes, and whether they are all the allocators' own figures.
    pub fn earlier(&self) -> Option<(u64, bool)> {
        let Filter { pids, threads, pattern, born_after, .. } = &self.query.filter;
        (threads.is_empty() && pattern.is_none() && born_after.is_none()).then_some(())?;
        let kept = self.trace.earlier.iter().filter(|it| pids.is_empty() || pids.contains(&it.pid));
        kept.map(|&Earlier { bytes, measured, .. }| (bytes, measured))
            .reduce(|sum, next| (sum.0.saturating_add(next.0), sum.1 && next.1))
    }
}
