//! Unreachable blocks, grouped by the site of the block at which each leak begins.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::predecessors::Predecessors;
use super::reach::{Reach, Source};
use super::{Class, Graphs, Heap};
use crate::analysis::{Profile, SiteId};
use crate::trace::{Amount, Id, NodeId, Table};

#[derive(Default)]
pub struct Leaks {
    pub total: Amount,
    /// These two are summed over the groups, and add up to `total`.
    pub direct: Amount,
    pub indirect: Amount,
    /// Largest first.
    pub groups: Vec<LeakGroup>,
    /// What suppressions took out.
    pub suppressed: Amount,
    /// What no root reaches in the graphs that can't prove a leak. It is in no other figure.
    pub unreached: Amount,
}

#[derive(Default)]
pub struct LeakGroup {
    pub site: SiteId,
    /// The direct blocks are each the oldest of a cycle.
    pub cycle: bool,
    pub direct: Amount,
    /// What only leaked blocks point to.
    pub indirect: Amount,
    /// All of its blocks: the direct ones first, then those in the cycles, then by size.
    pub parts: Vec<LeakPart>,
    /// Its bytes in each pid, largest first.
    pub pids: Vec<(u32, u64)>,
}

pub struct LeakPart {
    pub role: LeakRole,
    pub site: SiteId,
    pub class: Class,
    pub amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeakRole {
    Direct,
    InCycle,
    Indirect,
}

impl LeakGroup {
    pub fn total(&self) -> Amount {
        self.direct + self.indirect
    }

    /// In the order of `parts`.
    pub fn largest_parts(&self, count: usize) -> impl Iterator<Item = &LeakPart> {
        let least = self.parts.iter().map(|it| it.amount.bytes).k_largest(count).min().unwrap_or(0);
        self.parts.iter().filter(move |it| it.amount.bytes >= least).take(count)
    }

    /// The known types of the blocks in its cycles.
    pub fn cycle_types<'p>(&self, profile: &'p Profile) -> Vec<&'p str> {
        let members = self.parts.iter().filter(|it| self.cycle && it.role != LeakRole::Indirect);
        members.map(|it| it.class).unique().filter_map(|it| it.type_name(profile)).collect()
    }
}

impl Graphs<'_> {
    /// A block counts if it passes the filters. A suppression also takes out what a block leads to.
    pub fn leaks(&self) -> Result<Leaks> {
        let (profile, trace) = (self.selection.profile, self.selection.trace);
        let suppressed = self.selection.query.filter.suppressed(profile);
        let mut leaks = Leaks::default();
        let mut groups = BTreeMap::<_, BTreeMap<_, Amount>>::new();
        let mut pids = BTreeMap::<(SiteId, bool), BTreeMap<u32, Amount>>::new();
        for heap in self.heaps() {
            let heap = heap?;
            let pid = trace.processes[heap.info.process].pid;
            let is_suppressed = |node: NodeId| {
                let stack = trace.origins[heap.reach.graph.nodes[node].origin].stack;
                suppressed.as_ref().is_some_and(|stacks| stacks[stack])
            };
            let (in_cycle, is_proof) = (cycles(&heap.reach), heap.info.proves_leaks());
            for leak in heap.reach.leaks() {
                let head = leak[0];
                for &node in leak {
                    let sum = if is_proof && (is_suppressed(node) || is_suppressed(head)) {
                        &mut leaks.suppressed
                    } else if !heap.counts(node) {
                        continue;
                    } else if is_proof {
                        let key = (heap.site(head), in_cycle[head]);
                        *pids.entry(key).or_default().entry(pid).or_default() += heap.amount(node);
                        let parts = groups.entry(key).or_default();
                        parts.entry(part(&heap, head, node, in_cycle[node])).or_default()
                    } else {
                        &mut leaks.unreached
                    };
                    *sum += heap.amount(node);
                }
            }
        }
        for ((site, cycle), parts) in groups {
            let mut group = LeakGroup { site, cycle, ..LeakGroup::default() };
            for ((role, site, class), amount) in parts {
                *if role == LeakRole::Direct { &mut group.direct } else { &mut group.indirect } +=
                    amount;
                group.parts.push(LeakPart { role, site, class, amount });
            }
            group.parts.sort_by_key(|part| (part.role, Reverse(part.amount.bytes)));
            let pids = pids.remove(&(site, cycle)).into_iter().flatten();
            group.pids =
                pids.map(|(pid, it)| (pid, it.bytes)).sorted_by_key(|it| Reverse(it.1)).collect();
            leaks.total += group.total();
            leaks.direct += group.direct;
            leaks.indirect += group.indirect;
            leaks.groups.push(group);
        }
        leaks.groups.sort_by_key(|group| Reverse(group.total().bytes));
        Ok(leaks)
    }
}

fn part(heap: &Heap, head: NodeId, node: NodeId, in_cycle: bool) -> (LeakRole, SiteId, Class) {
    let role = match in_cycle {
        _ if node == head => LeakRole::Direct,
        true => LeakRole::InCycle,
        false => LeakRole::Indirect,
    };
    (role, heap.site(node), heap.class(node))
}

/// Marks the cycles at which leaks begin. Whatever leads to the first block of a leak is in one.
pub(super) fn cycles(reach: &Reach) -> Table<NodeId, bool> {
    // A short string points into itself, and the two links of an empty list point to their own
    // start. Neither is a reason for a leak, as a `shared_ptr` to its own object is.
    const LIST_HEAD: u32 = 16;
    let count = reach.graph.nodes.len();
    let predecessors = Predecessors::new(count, || {
        reach.leaks().flatten().flat_map(|&from| {
            (reach.edges(Source::Block(from)))
                .filter(move |&(edge, retains)| {
                    retains && (edge.to != from || !edge.interior && edge.offset >= LIST_HEAD)
                })
                .map(move |(edge, _)| (from.0, edge.to.0))
        })
    });
    let mut marks = vec![false; count];
    let mut pending: Vec<_> = reach.leaks().map(|leak| leak[0]).collect();
    while let Some(node) = pending.pop() {
        let sources = predecessors.of(node.0).iter().map(|&from| NodeId(from));
        pending.extend(sources.filter(|from| !std::mem::replace(&mut marks[from.index()], true)));
    }
    marks.into()
}
