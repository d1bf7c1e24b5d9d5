//! Finds the graph of each process that is nearest to the chosen moment.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::Heap;
use crate::analysis::replay::{ended_before, pid_count};
use crate::analysis::{Moment, Selection};
use crate::trace::{Amount, GraphInfo, GraphReason, PackedGraph, ProcessId};

/// One graph for each chosen process that has any. Never empty.
pub struct Graphs<'s> {
    pub selection: &'s Selection<'s>,
    pub chosen: Vec<&'s PackedGraph>,
}

impl<'s> Selection<'s> {
    /// Fails, with advice, if there is none.
    pub fn graphs(&'s self) -> Result<Graphs<'s>> {
        self.graphs_at(&self.query.at)
    }

    /// `at` is the chosen moment or the peak.
    pub fn graphs_at(&'s self, at: &Moment) -> Result<Graphs<'s>> {
        self.nearest_graphs(at, |_| true)
    }

    /// The largest graphs that were taken before their processes began to end.
    pub(super) fn graphs_before_the_end(&'s self) -> Option<Graphs<'s>> {
        self.nearest_graphs(&Moment::Peak, |info| info.reason != GraphReason::End).ok()
    }

    fn nearest_graphs(&'s self, at: &Moment, counts: fn(&GraphInfo) -> bool) -> Result<Graphs<'s>> {
        let trace = self.trace;
        // A program may free everything right after its peak, so the largest graph counts as nearest.
        let distance = |graph: &PackedGraph| match at {
            Moment::End => u64::MAX - graph.info.time.0,
            Moment::Peak => u64::MAX - graph.info.live.bytes,
            Moment::Time(_) | Moment::Snapshot(_) => graph.info.time.0.abs_diff(self.time.0),
        };
        let mut nearest = BTreeMap::<ProcessId, &PackedGraph>::new();
        for graph in
            trace.graphs.iter().filter(|it| self.has_process[it.info.process] && counts(&it.info))
        {
            let best = nearest.entry(graph.info.process).or_insert(graph);
            if distance(graph) <= distance(best) {
                *best = graph;
            }
        }
        let mut chosen: Vec<_> = nearest.into_values().collect();
        let Some(&best) = chosen.iter().min_by_key(|graph| distance(graph)) else {
            let whose =
                if trace.graphs.is_empty() { "the trace has" } else { "the chosen processes have" };
            bail!(
                "{whose} no heap graph; record with `heaptrace run --graph` and let the program \
                 exit by itself, or take one while it runs with `heaptrace snapshot PID --graph`"
            );
        };
        chosen.retain(|graph| self.runs_at(at, graph.info.process));
        chosen.extend(chosen.is_empty().then_some(best));
        Ok(Graphs { selection: self, chosen })
    }

    /// Whether a graph was taken at the very moment that is chosen.
    pub(super) fn is_at_moment(&self, info: &GraphInfo) -> bool {
        match self.query.at {
            Moment::End => info.reason == GraphReason::End,
            Moment::Snapshot(_) => info.snapshot == Some(self.time),
            Moment::Peak | Moment::Time(_) => info.time == self.time,
        }
    }

    pub(super) fn runs_at(&self, at: &Moment, process: ProcessId) -> bool {
        let time = match at {
            Moment::End => return true,
            Moment::Peak => self.peak_time.unwrap_or(self.time),
            Moment::Time(_) | Moment::Snapshot(_) => self.time.min(self.trace.ending_time()),
        };
        self.trace.processes[process].start <= time && !ended_before(self.trace, process, time)
    }
}

impl<'s> Graphs<'s> {
    pub fn live(&self) -> Amount {
        self.chosen.iter().map(|graph| graph.info.live).sum()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.chosen
            .iter()
            .map(|&it| &raw const *it)
            .eq(other.chosen.iter().map(|&it| &raw const *it))
    }

    /// Unpacks them one at a time.
    pub fn heaps(&self) -> impl Iterator<Item = Result<Heap<'s>>> {
        self.chosen.iter().map(|graph| Heap::new(self.selection, graph))
    }

    pub fn pid_count(&self) -> usize {
        pid_count(self.selection.trace, self.chosen.iter().map(|graph| graph.info.process))
    }

    /// The first of those with the most live bytes.
    pub fn largest(&self) -> &'s PackedGraph {
        self.chosen.iter().min_by_key(|graph| Reverse(graph.info.live.bytes)).expect("there is one")
    }
}
