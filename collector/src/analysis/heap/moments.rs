//! The moments at which a selection has different graphs, for a reader to choose among.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::Graphs;
use crate::analysis::replay::saturating_sum;
use crate::analysis::{Moment, Query, Selection};
use crate::trace::{GraphReason, PackedGraph, Span, Time};

pub struct GraphMoments<'p> {
    /// The first is of the chosen moment, and the second of the peak if that has other graphs.
    pub selections: Vec<Selection<'p>>,
    /// How many graphs none of them has.
    pub left_out: usize,
}

impl<'p> Selection<'p> {
    /// After the first two come the end, the snapshots, and then graphs from all over the run: up to
    /// `most` in all, and while they have no more than `blocks` together.
    pub fn graph_moments(&self, most: usize, blocks: u64) -> GraphMoments<'p> {
        let trace = self.trace;
        let own = trace.graphs.iter().filter(|it| self.has_process[it.info.process]);
        let own = own.sorted_by_key(|it| Reverse(it.info.time)).collect_vec();
        let snapshots = own.iter().filter_map(|it| it.info.snapshot).unique().take(most);
        let snapshots = snapshots.filter_map(|time| {
            let snapshot = trace.snapshots.iter().rfind(|it| it.time == time)?;
            let has_own_name = trace.snapshot(&snapshot.name) == Some(snapshot);
            Some(Moment::Snapshot(if has_own_name { &snapshot.name } else { &snapshot.id }.clone()))
        });
        let others = own.iter().filter(|it| it.info.reason != GraphReason::End).collect_vec();
        let step = others.len().div_ceil(most.saturating_sub(2).max(1)).max(1);
        let others = others.iter().rev().step_by(step).chain(others.iter().take(2 * most));
        let moments = [self.query.at.clone(), Moment::Peak, Moment::End].into_iter();
        let moments = moments.chain(snapshots).chain(others.map(|it| Moment::Time(it.info.time)));

        let (mut selections, mut seen, mut sum) = (Vec::new(), HashSet::new(), 0u64);
        let mut sets = HashSet::new();
        for (index, at) in moments.enumerate() {
            if selections.len() >= most || seen.len() == own.len() {
                break;
            }
            let query = Query { at, filter: self.query.filter.clone() };
            let Ok(selection) = self.profile.select(&query) else { continue };
            let Ok(graphs) = selection.graphs() else { continue };
            let set = graphs.chosen.iter().map(|&it| it as *const PackedGraph).collect_vec();
            let with_these = sum.saturating_add(graphs.live().count);
            if (index < 2 || with_these <= blocks) && sets.insert(set.clone()) {
                seen.extend(set);
                sum = with_these;
                selections.push(selection);
            }
        }
        GraphMoments { selections, left_out: own.len() - seen.len() }
    }

    /// About how many blocks the `most` largest graphs of each pid have together.
    pub fn graph_blocks_by_pid(&self, most: usize) -> HashMap<u32, u64> {
        let blocks = self.trace.graphs.iter().map(|PackedGraph { info, .. }| {
            let samples = self.sample_bytes().map_or(u64::MAX, |it| info.live.bytes / it.max(1));
            (self.trace.processes[info.process].pid, info.live.count.min(samples))
        });
        let by_pid = blocks.into_group_map().into_iter();
        by_pid.map(|(pid, all)| (pid, saturating_sum(all.into_iter().k_largest(most)))).collect()
    }
}

impl Graphs<'_> {
    /// When the first and the last of them were taken.
    pub fn times(&self) -> Span {
        let times = self.chosen.iter().map(|it| Span { start: it.info.time, end: it.info.time });
        times.reduce(Span::union).unwrap_or_default()
    }

    /// The one time that they stand for. A process may have no graph that is near to it.
    pub fn moment(&self) -> Time {
        let Span { start, end } = self.times();
        match self.selection.query.at {
            Moment::End => end,
            Moment::Peak => self.largest().info.time,
            Moment::Time(_) | Moment::Snapshot(_) => self.selection.time.clamp(start, end),
        }
    }

    /// The time of the snapshot that all were taken for.
    pub fn snapshot_time(&self) -> Option<Time> {
        self.chosen.iter().map(|it| it.info.snapshot).all_equal_value().ok()?
    }

    /// Whether all were taken at the very moment that `selection` has chosen.
    pub fn are_at_moment_of(&self, selection: &Selection) -> bool {
        self.chosen.iter().all(|graph| selection.is_at_moment(&graph.info))
    }
}
