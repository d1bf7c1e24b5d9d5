//! The figures of one site, or of some other set of origins, by stack and by thread.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::analysis::{Figures, Role, Selection, SiteId};
use crate::trace::{LocationId, Origin, OriginId, StackId, Table, ThreadId};

impl Selection<'_> {
    fn sum_some_by<K: Ord + Copy>(
        &self,
        has: impl Fn(OriginId) -> bool,
        mut key: impl FnMut(&Origin) -> K,
    ) -> Vec<(K, Figures)> {
        self.sum_by(|id| has(id).then(|| key(&self.trace.origins[id])))
    }

    /// The most allocations first.
    pub fn threads_of(&self, has: impl Fn(OriginId) -> bool) -> Vec<(ThreadId, Figures)> {
        let mut threads = self.sum_some_by(has, |origin| origin.thread);
        threads.sort_by_key(|(_, sum)| Reverse(sum.allocated.count));
        threads
    }

    /// The most live bytes first.
    pub fn stacks_of(&self, site: SiteId) -> Vec<(StackId, Figures)> {
        let mut stacks =
            self.sum_some_by(|id| self.profile.site_of(id) == site, |origin| origin.stack);
        stacks.sort_by_key(|(_, it)| Reverse((it.live.bytes, it.peak.bytes, it.allocated.count)));
        stacks
    }

    /// Stacks with the same lines are added up under one of them, and the largest comes first.
    /// Without `all_frames`, the runtime's lines don't count, but for the function that is called.
    pub fn merged_stacks_of(
        &self,
        has: impl Fn(OriginId) -> bool,
        all_frames: bool,
    ) -> Vec<(StackId, Figures)> {
        let (trace, calls) = (self.trace, &self.profile.calls);
        let mut lists = HashMap::new();
        // A number for the lines that each location shows, and then for those of each stack.
        let line_lists: Table<LocationId, Option<usize>> = (trace.locations.entries())
            .map(|(location, _)| {
                let mut list = calls.at(location).to_vec();
                list.retain(|&id| all_frames || calls[id].role != Role::Runtime);
                let next = lists.len();
                (!list.is_empty()).then(|| *lists.entry(list).or_insert(next))
            })
            .collect();
        let mut known = HashMap::new();
        let merged = trace.fold_stacks(0, |outer, location| {
            let next = known.len() + 1;
            line_lists[location].map_or(outer, |list| *known.entry((outer, list)).or_insert(next))
        });
        let mut examples = HashMap::new();
        let mut stacks = self.sum_some_by(has, |&Origin { stack, .. }| {
            let runtime = calls.stack(stack).take_while(|&id| calls[id].role == Role::Runtime);
            let entry = runtime.last().map(|id| calls[id].function_id);
            *examples.entry((merged[stack], entry)).or_insert(stack)
        });
        stacks
            .sort_by_key(|(_, it)| Reverse((it.peak.bytes.max(it.live.bytes), it.allocated.count)));
        stacks
    }
}
