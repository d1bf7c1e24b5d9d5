//! Searches the heap with each slot as a block of its own, and weighs what is reached through it.

use anyhow::Result;
use hashbrown::HashMap;

use super::slab::{Slabs, landing};
use crate::graph::progress::Progress;
use crate::graph::scan::Draft;
use crate::trace::{Edge, Id, NodeId, RootKind};

/// A slot stands for its slab if it leads to so many times the slab's size.
const DOMINANT: u64 = 8;
/// So do the others that lead to one part in so many of that.
const COMPARABLE: u64 = 4;
/// Progress is reported after so many visits.
const STRIDE: usize = 1 << 16;
const NONE: u32 = u32::MAX;

/// A block, or a slot of one.
#[derive(Clone, Copy)]
struct Visit {
    node: NodeId,
    slot: u32,
    /// The visit that led to it.
    parent: u32,
    /// Its own, and in the end those of all that is reached through it.
    bytes: u64,
}

pub struct Search<'a> {
    draft: &'a Draft,
    slabs: &'a Slabs,
    visits: Vec<Visit>,
    is_seen: Vec<bool>,
    /// The visit to each slot of each slab.
    slots: HashMap<NodeId, Vec<u32>>,
    /// For the slabs that have a dominant slot, the bytes that it leads to.
    heaviest: HashMap<NodeId, u64>,
}

impl<'a> Search<'a> {
    pub fn run(draft: &'a Draft, slabs: &'a Slabs, progress: &Progress) -> Result<Self> {
        let graph = &draft.graph;
        let slots =
            slabs.iter().map(|(&id, it)| (id, vec![NONE; it.slot(graph.nodes[id].size) + 1]));
        let (slots, is_seen) = (slots.collect(), vec![false; graph.nodes.len()]);
        let mut search =
            Self { draft, slabs, visits: Vec::new(), is_seen, slots, heaviest: HashMap::new() };
        // The most lasting roots go first, as they do for the holders.
        let mut roots = Vec::from_iter(graph.roots.entries().map(|(id, root)| {
            let is_passing = matches!(root.kind, RootKind::Stack | RootKind::Register);
            ((root.is_free_list(), is_passing), id)
        }));
        roots.sort_unstable();
        for wave in roots.chunk_by(|a, b| a.0 == b.0) {
            let mut next = search.visits.len();
            for &(_, root) in wave {
                search.follow(NONE, graph.roots[root].address, graph.root_edges.of(root));
            }
            while let Some(&visit) = search.visits.get(next) {
                search.follow(next as u32, graph.nodes[visit.node].address, search.edges(visit));
                next += 1;
                if next.is_multiple_of(STRIDE) {
                    progress.report("searching pools")?;
                }
            }
        }
        for index in (0..search.visits.len()).rev() {
            let Visit { node, slot, parent, bytes } = search.visits[index];
            if let Some(parent) = search.visits.get_mut(parent as usize) {
                parent.bytes += bytes;
            }
            if slot != NONE && bytes / DOMINANT >= graph.nodes[node].size {
                let heaviest = search.heaviest.entry(node).or_default();
                *heaviest = bytes.max(*heaviest);
            }
        }
        Ok(search)
    }

    /// Whether a pointer leads into a slab that has a dominant slot, and does not hold that slot.
    /// `from` is its block, and `start` the address of that or of its root.
    pub fn is_aside(&self, from: Option<NodeId>, start: u64, edge: &Edge) -> bool {
        let Some(heaviest) = self.heaviest.get(&edge.to) else { return false };
        let index = self.slots[&edge.to][self.slot(start, edge)];
        self.visits.get(index as usize).is_none_or(|visit| {
            let parent = self.visits.get(visit.parent as usize).map(|it| it.node);
            // A pointer from another slab would be credited to whatever leads into that one.
            let is_sideways = from.is_some_and(|it| self.slabs.contains_key(&it)) && from != parent;
            visit.bytes < heaviest / COMPARABLE || is_sideways
        })
    }

    /// The edge must lead into a slab.
    fn slot(&self, start: u64, edge: &Edge) -> usize {
        self.slabs[&edge.to].slot(landing(self.draft, start, edge).unwrap_or(0))
    }

    fn edges(&self, Visit { node, slot, .. }: Visit) -> &'a [Edge] {
        let all = self.draft.graph.edges.of(node);
        let Some(slab) = self.slabs.get(&node) else { return all };
        let before =
            |slot: u32| all.partition_point(|it| slab.slot(it.offset.into()) < slot as usize);
        all.get(before(slot)..before(slot + 1)).unwrap_or_default()
    }

    fn follow(&mut self, parent: u32, start: u64, edges: &[Edge]) {
        for edge in edges.iter().filter(|it| it.is_firm()) {
            let node = edge.to;
            if let Some(slab) = self.slabs.get(&node) {
                let slot = self.slot(start, edge);
                let index = self.slots.get_mut(&node).map(|it| &mut it[slot]);
                if let Some(index) = index.filter(|it| **it == NONE) {
                    *index = self.visits.len() as u32;
                    self.visits.push(Visit { node, slot: slot as u32, parent, bytes: slab.stride });
                }
            } else if !std::mem::replace(&mut self.is_seen[node.index()], true) {
                let bytes = self.draft.graph.nodes[node].size;
                self.visits.push(Visit { node, slot: NONE, parent, bytes });
            }
        }
    }
}
