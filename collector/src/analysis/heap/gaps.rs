//! Why the heap graphs may not show every leak.

use std::collections::BTreeSet;

use super::Graphs;
use crate::analysis::{Gap, Moment};
use crate::trace::{Ending, GraphReason};

impl Graphs<'_> {
    /// What the graphs could not see, each thing once.
    pub fn blind_spots(&self, only_hiding_pointers: bool) -> BTreeSet<String> {
        let spots = self.chosen.iter().flat_map(|graph| &graph.info.blind_spots);
        spots
            .filter(|it| it.hides_pointers || !only_hiding_pointers)
            .map(|it| it.text.clone())
            .collect()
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
}
