//! What the heap graphs do not show: hidden pointers, processes without a graph, and other moments.

use std::collections::BTreeSet;

use super::Graphs;
use crate::analysis::replay::is_replaced;
use crate::analysis::{Gap, Moment, Unexamined};
use crate::system::files::file_name;
use crate::trace::{Ending, GraphReason, Hides, ModuleId, Trace};

/// Whether a graph says that a module has no types. Such a note begins with the module's name.
pub fn lacks_types(trace: &Trace, module: ModuleId) -> bool {
    let start = format!("{} ", file_name(&trace.modules[module].path));
    let mut spots = trace.graphs.iter().flat_map(|graph| &graph.info.blind_spots);
    spots.any(|it| it.hides == Hides::Types && it.text.starts_with(&start))
}

impl Graphs<'_> {
    /// What the graphs could not see, each thing once.
    pub fn blind_spots(&self, only_gaps: bool) -> BTreeSet<String> {
        let spots = self.chosen.iter().flat_map(|graph| &graph.info.blind_spots);
        let spots =
            spots.filter(|it| !matches!(it.hides, Hides::Nothing | Hides::Types) || !only_gaps);
        spots.map(|it| it.text.clone()).collect()
    }

    /// The gaps of the graphs themselves.
    pub fn gaps(&self) -> Vec<Gap> {
        let (selection, infos) = (self.selection, self.chosen.iter().map(|graph| &graph.info));
        let mut gaps: Vec<_> = self.blind_spots(true).into_iter().map(Gap::BlindGraph).collect();
        for info in infos.filter(|_| selection.query.at == Moment::End) {
            let ending = selection.trace.process_ends[info.process].as_ref().map(|end| end.ending);
            let is_outdated = match ending {
                // The heap of an image that ends in `exec` goes with it.
                None | Some(Ending::Exec) => false,
                // The process ran on, so a graph that the user asked for is as good as any.
                Some(Ending::StillRunning) if info.reason == GraphReason::Requested => false,
                Some(_) => info.reason != GraphReason::End,
            };
            if is_outdated {
                gaps.push(Gap::NoGraphAtEnd(info.process, info.time));
            }
        }
        gaps.extend(self.unexamined().map(Gap::NoGraph));
        gaps
    }

    /// All reasons why there may be more leaks than the graphs show. A graph is whole whether or
    /// not the recording went on after it.
    pub fn leak_gaps(&self) -> Vec<Gap> {
        let mut gaps = self.selection.gaps_in_counts();
        gaps.retain(|gap| gap.kind().is_some() && *gap != Gap::StillRecording);
        gaps.extend(self.gaps());
        gaps
    }

    /// The processes that have chosen blocks at the moment but no graph.
    pub fn unexamined(&self) -> Option<Unexamined> {
        let (selection, trace) = (self.selection, self.selection.trace);
        let mut sums = selection.sum_by(|origin| Some(trace.origins[origin].process));
        sums.retain(|&(process, figures)| {
            figures.live.count > 0
                && !(selection.query.at == Moment::End && is_replaced(trace, process))
                && selection.runs_at(&selection.query.at, process)
                && self.chosen.binary_search_by_key(&process, |it| it.info.process).is_err()
        });
        let largest = sums.iter().max_by_key(|it| it.1.live.bytes)?.0;
        let live = sums.iter().map(|it| it.1.live).sum();
        Some(Unexamined { processes: sums.len() as u64, largest, live })
    }

    /// The live bytes at the chosen moment, if they are known to differ from the graphs' by a tenth.
    pub fn differing_live_bytes(&self) -> Option<u64> {
        let selection = self.selection;
        let missing = self.unexamined().map_or(0, |it| it.live.bytes);
        let live = selection.total.live.bytes.saturating_sub(missing);
        let is_partial = selection.query.filter.divides_processes()
            || selection.sample_bytes().is_some()
            || selection.trace.start.attached;
        let is_exact = selection.query.at == Moment::End
            && self.chosen.iter().all(|graph| selection.is_at_moment(&graph.info));
        (!is_partial && !is_exact && live.abs_diff(self.live().bytes) > live / 10).then_some(live)
    }

    /// The bytes in the largest graphs, if most of them were freed before the graphs of the end.
    pub fn larger_earlier_bytes(&self) -> Option<u64> {
        let peak = self.selection.graphs_at(&Moment::Peak).ok()?.live().bytes;
        (self.selection.query.at == Moment::End && peak / 2 > self.live().bytes).then_some(peak)
    }
}
