//! What heap graphs add to the figures of each stack.

use std::cmp::max_by_key;

use anyhow::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use super::unpacked::Heap;
use crate::analysis::replay::sums;
use crate::analysis::{Moment, Selection};
use crate::trace::{Amount, OriginId, StackId, Table, TypeId};

impl Selection<'_> {
    /// Types are known only at the instant of a heap graph. So that they can be drawn over time, each
    /// stack gets the known one that most of its bytes have in the largest graphs and at the chosen moment.
    pub fn types_of_stacks(&self) -> Result<HashMap<StackId, TypeId>> {
        let trace = self.trace;
        let graphs = [self.graphs_at(&Moment::Peak), self.graphs()];
        let graphs = graphs.into_iter().flatten().flat_map(|it| it.chosen);
        let mut bytes = HashMap::<_, u64>::new();
        for graph in graphs.unique_by(|&graph| std::ptr::from_ref(graph)) {
            for node in graph.unpack(trace)?.nodes.iter() {
                let sum =
                    bytes.entry((trace.origins[node.origin].stack, node.type_id)).or_default();
                *sum = sum.saturating_add(node.size);
            }
        }
        // Of the entries for one stack, the map keeps the last.
        let mut kinds = Vec::from_iter(bytes);
        kinds.sort_unstable_by_key(|&(kind, bytes)| (kind.1 != TypeId::UNKNOWN, bytes, kind));
        Ok(kinds.into_iter().map(|(kind, _)| kind).collect())
    }
}

impl Heap<'_> {
    /// What the graph's process had allocated when the graph was taken. Blocks that are older than
    /// the recording are in no bucket, so what the graph has live is a lower bound.
    pub fn allocated_by_stack(&self) -> Table<StackId, Amount> {
        let (selection, trace) = (self.selection, self.selection.trace);
        let buckets = trace.buckets.partition_point(|bucket| bucket.span.start < self.info.time);
        let sums = sums::after(trace, &selection.range, |_| buckets);
        let mut live: Table<OriginId, Amount> = vec![Amount::ZERO; trace.origins.len()].into();
        for (_, node) in self.reach.graph.nodes.entries().filter(|&(id, _)| self.counts(id)) {
            live[node.origin] += Amount { count: 1, bytes: node.size };
        }
        let mut stacks: Table<StackId, Amount> = vec![Amount::ZERO; trace.frames.len()].into();
        for (id, origin) in trace.origins.entries() {
            if origin.process == self.info.process && selection.has_origin[id] {
                stacks[origin.stack] += max_by_key(sums[id].born, live[id], |it| it.count);
            }
        }
        stacks
    }
}
