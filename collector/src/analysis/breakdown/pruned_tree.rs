//! The tree of the user's own calls, pruned to its largest branches so that it fits one screen.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;

use crate::analysis::{CallId, Figures, Metric, Selection};
use crate::trace::StackId;

/// A call with less than this part of the total is left out.
const LEAST_SHARE: u64 = 100;
/// Of a longer run of calls that doesn't branch, the middle is left out.
const RUN_LIMIT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    TopDown,
    BottomUp,
}

pub struct TreeRow {
    /// How many branchings lie above it.
    pub depth: usize,
    /// It opens a branch; the others continue the row above.
    pub opens: bool,
    /// The number of calls left out just above it.
    pub skipped: usize,
    pub call: CallId,
    pub figures: Figures,
}

type Path = (Vec<CallId>, Figures);

/// The paths that share their first `length` calls.
#[derive(Clone, Copy)]
struct Subtree<'a> {
    paths: &'a [Path],
    length: usize,
    figures: Figures,
}

/// Calls that follow each other without branching.
#[derive(Default)]
struct Run<'a> {
    subtrees: Vec<Subtree<'a>>,
    depth: usize,
    /// Indexes of runs, largest first.
    branches: Vec<usize>,
    shown: bool,
}

impl Selection<'_> {
    /// Branches are added, the largest first, until there are about `rows` rows.
    pub fn pruned_tree(
        &self,
        direction: Direction,
        metric: Metric,
        rows: usize,
    ) -> Result<Vec<TreeRow>> {
        self.profile.check_stack_volume()?;
        let stacks = self.stacks().into_iter().filter(|(_, figures)| figures.get(metric) > 0);
        let mut paths: Vec<Path> = stacks.map(|(stack, sum)| (self.path(stack), sum)).collect();
        if direction == Direction::TopDown {
            paths.iter_mut().for_each(|(calls, _)| calls.reverse());
        }
        paths.sort_unstable_by(|a, b| a.0.cmp(&b.0));

        let least = self.total.get(metric) / LEAST_SHARE;
        let root = Subtree { paths: &paths, length: 0, figures: self.total };
        let new_run = |it, depth| Run { subtrees: vec![it], depth, ..Run::default() };
        let mut runs = vec![new_run(root, 0)];
        let mut waiting = BinaryHeap::from([(0, Reverse(0))]);
        let mut used = 0;
        while let Some((_, Reverse(index))) = waiting.pop().filter(|it| used < rows || it.1.0 == 0)
        {
            let run = &mut runs[index];
            let mut branches = run.subtrees[0].branches(metric, least);
            while let (&[only], 1..) = (&branches[..], index) {
                run.subtrees.push(only);
                branches = only.branches(metric, least);
            }
            run.shown = true;
            used += if index == 0 { 0 } else { run.subtrees.len().min(RUN_LIMIT) };
            let depth = run.depth + 1;
            // Seen from below, the lines that allocate matter more than their distant callers.
            let distance = if direction == Direction::BottomUp { depth.pow(2) as u64 } else { 1 };
            for subtree in branches {
                let next = runs.len();
                waiting.push((subtree.figures.get(metric) / distance, Reverse(next)));
                runs[index].branches.push(next);
                runs.push(new_run(subtree, depth));
            }
        }

        let mut tree = Vec::new();
        let mut pending: Vec<_> = runs[0].branches.iter().rev().collect();
        while let Some(run) = pending.pop().map(|&index| &runs[index]) {
            if run.shown {
                // The last call of a long run is there to lead on to its branches.
                let leads_on = direction == Direction::TopDown
                    || run.branches.iter().any(|&it| runs[it].shown);
                tree.extend(run.rows(direction).filter(|row| leads_on || row.skipped == 0));
                pending.extend(run.branches.iter().rev());
            }
        }
        Ok(tree)
    }

    /// The own calls, innermost first, from the first that is not an allocator's wrapper.
    fn path(&self, stack: StackId) -> Vec<CallId> {
        let mut path: Vec<_> = match self.profile.trace.inspection {
            Some(_) => self.profile.calls.stack(stack).collect(),
            None => self.profile.own_calls(stack).collect(),
        };
        let first = path.iter().position(|&id| !self.profile.calls[id].is_wrapper);
        path.drain(..first.unwrap_or(0));
        path
    }
}

impl Subtree<'_> {
    fn branches(&self, metric: Metric, least: u64) -> Vec<Self> {
        let sets = self.paths.chunk_by(|a, b| a.0.get(self.length) == b.0.get(self.length));
        let mut branches: Vec<_> = (sets.filter(|paths| paths[0].0.len() > self.length))
            .map(|paths| {
                let figures = paths.iter().map(|(_, figures)| figures).sum();
                Self { paths, length: self.length + 1, figures }
            })
            .filter(|subtree| subtree.figures.get(metric) >= least)
            .collect();
        branches.sort_by_key(|subtree| Reverse(subtree.figures.get(metric)));
        branches
    }
}

impl Run<'_> {
    /// Keeps most of the end that lies nearest to the allocations.
    fn rows(&self, direction: Direction) -> impl Iterator<Item = TreeRow> {
        let skipped = self.subtrees.len().saturating_sub(RUN_LIMIT);
        let gap = if direction == Direction::TopDown { 1 } else { RUN_LIMIT - 1 };
        let is_kept = move |&(index, _): &(usize, _)| !(gap..gap + skipped).contains(&index);
        self.subtrees.iter().enumerate().filter(is_kept).map(move |(index, subtree)| TreeRow {
            depth: self.depth - 1,
            opens: index == 0,
            skipped: if index == gap + skipped { skipped } else { 0 },
            call: subtree.paths[0].0[subtree.length - 1],
            figures: subtree.figures,
        })
    }
}
