//! The memory from before an attach. Only its size is known, and it is in no total of a report.

use super::{Filter, Selection};
use crate::trace::Earlier;

impl Selection<'_> {
    /// Its bytes, and whether they are all the allocators' own figures.
    pub fn earlier(&self) -> Option<(u64, bool)> {
        (self.earlier_by_process().map(|&Earlier { bytes, measured, .. }| (bytes, measured)))
            .reduce(|sum, next| (sum.0.saturating_add(next.0), sum.1 && next.1))
    }

    /// It has no thread, stack or time of birth, so a filter by one of those leaves it out.
    pub fn earlier_by_process(&self) -> impl Iterator<Item = &Earlier> {
        let Filter { threads, pattern, born_after, .. } = &self.query.filter;
        let passes = threads.is_empty() && pattern.is_none() && born_after.is_none();
        (self.trace.earlier.iter()).filter(move |it| passes && self.query.filter.has_pid(it.pid))
    }
}
