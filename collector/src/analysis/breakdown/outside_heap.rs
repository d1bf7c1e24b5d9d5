//! Memory beside the recorded heap: mappings, and what a process had before an attach.

use crate::analysis::{Figures, Filter, Selection};
use crate::trace::{Earlier, Inspection, Location, Pseudo};

/// Stacks, variables and an allocator's headers easily take this much.
const USUAL_REST: u64 = 8 << 20;

impl Selection<'_> {
    /// The anonymous memory of an inspected process that is in no block, if that is much of it.
    pub fn outside_blocks(&self) -> Option<u64> {
        let Inspection::Live { anonymous_bytes } = self.trace.inspection? else { return None };
        let rest = anonymous_bytes.checked_sub(self.trace.graphs.first()?.info.live.bytes)?;
        (rest > USUAL_REST.max(anonymous_bytes / 3)).then_some(rest)
    }

    /// The share of the figures that `--mmap` has added. `None` if no mapping is chosen.
    pub fn mappings(&self) -> Option<Figures> {
        let (trace, marker) = (self.trace, Location::Pseudo(Pseudo::Mapping));
        trace.locations.contains(&marker).then_some(())?;
        let is_mapping = trace.fold_stacks(false, |is, at| is || trace.locations[at] == marker);
        let mappings = self.origins().filter(|&(id, _)| is_mapping[trace.origins[id].stack]);
        Some(mappings.map(|(_, figures)| figures).sum::<Figures>()).filter(|it| !it.is_empty())
    }

    /// The bytes from before an attach, and whether they are all the allocators' own figures. Only
    /// their size is known, and they are in no total.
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
