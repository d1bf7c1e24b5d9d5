//! Finds the graph of each process that is nearest to the chosen moment.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::Heap;
use crate::analysis::replay::ended::{ended_before, is_replaced};
use crate::analysis::{Moment, Selection};
use crate::trace::{Amount, PackedGraph, ProcessId};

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
        let trace = self.trace;
        // A program may free everything right after its peak, so there it is size that is near.
        let distance = |graph: &PackedGraph| match at {
            Moment::End => u64::MAX - graph.info.time.0,
            Moment::Peak => u64::MAX - graph.info.live.bytes,
            Moment::Time(_) | Moment::Snapshot(_) => graph.info.time.0.abs_diff(self.time.0),
        };
        let mut nearest = BTreeMap::<ProcessId, &PackedGraph>::new();
        for graph in trace.graphs.iter().filter(|graph| self.has_process(graph.info.process)) {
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

    fn runs_at(&self, at: &Moment, process: ProcessId) -> bool {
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

    /// Unpacks them one at a time.
    pub fn heaps(&self) -> impl Iterator<Item = Result<Heap<'s>>> {
        self.chosen.iter().map(|graph| Heap::new(self.selection, graph))
    }

    /// The processes that have chosen blocks at the moment but no graph, with those blocks. An
    /// image that ended in `exec` is left out, as its heap went with it.
    pub fn unexamined(&self) -> Vec<(ProcessId, Amount)> {
        let (selection, trace) = (self.selection, self.selection.trace);
        let sums = selection.sum_by(|origin| Some(trace.origins[origin].process));
        let live = sums.into_iter().map(|(process, figures)| (process, figures.live));
        live.filter(|&(process, live)| {
            live.count > 0
                && !(selection.query.at == Moment::End && is_replaced(trace, process))
                && selection.runs_at(&selection.query.at, process)
                && self.chosen.binary_search_by_key(&process, |it| it.info.process).is_err()
        })
        .collect()
    }
}
