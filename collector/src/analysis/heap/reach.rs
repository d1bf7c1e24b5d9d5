//! Which blocks the roots reach, by which path, and which pointers count as holding.
//!
//! Stacks and registers are full of passing and stale pointers. If each counted, a list would have
//! no holder whenever some frame had looked at its head. So the graph is searched in waves, from
//! the most lasting roots to the least, and a block belongs to the first wave that reaches it. A
//! pointer *retains* only within its wave. What only weak pointers lead to makes later waves, and then
//! what only doubtful ones do: of these, only the pointer that the search came by retains.
//! Unreachable blocks come last, one wave for each leak.

use std::cmp::Reverse;

use crate::trace::{Edge, FieldId, Graph, Id, NodeId, Root, RootId, RootKind, Strength, Table};

const UNSEEN: u32 = u32::MAX;

/// What an edge starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Root(RootId),
    Block(NodeId),
}

/// The edge by which the search came to a block.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Arrival {
    /// A node's index, or a root's plus the number of nodes.
    from: u32,
    /// A position among all edges of nodes, or of roots.
    edge: u32,
}

const NO_ARRIVAL: Arrival = Arrival { from: u32::MAX, edge: u32::MAX };

pub struct Reach {
    pub graph: Graph,
    waves: Table<NodeId, u32>,
    root_waves: Table<RootId, u32>,
    arrivals: Table<NodeId, Arrival>,
    /// Every block, each after the one that it was reached from.
    order: Vec<NodeId>,
    reachable: usize,
}

impl Reach {
    pub fn new(graph: Graph) -> Self {
        let count = graph.nodes.len();
        let mut reach = Self {
            waves: vec![UNSEEN; count].into(),
            root_waves: vec![UNSEEN; graph.roots.len()].into(),
            arrivals: vec![NO_ARRIVAL; count].into(),
            order: Vec::with_capacity(count),
            reachable: 0,
            graph,
        };
        let waves = reach.search_from_roots();
        reach.reachable = reach.order.len();
        for (wave, head) in (waves..).zip(reach.leak_heads()) {
            reach.waves[head] = wave;
            reach.order.push(head);
            reach.spread(reach.order.len() - 1, wave);
        }
        reach
    }

    /// Each comes after the block that it is reached from.
    pub fn reachable(&self) -> &[NodeId] {
        &self.order[..self.reachable]
    }

    /// The unreachable blocks, leak by leak. The first of each is leaked directly: nothing points
    /// to it, or it is the oldest of a cycle that nothing else points to. It leads to the others.
    pub fn leaks(&self) -> impl Iterator<Item = &[NodeId]> {
        self.order[self.reachable..].chunk_by(|&a, &b| self.waves[a] == self.waves[b])
    }

    /// The last edge of the best path to the block. `None` if it is leaked directly.
    pub fn arrival(&self, node: NodeId) -> Option<(Source, Edge)> {
        let Arrival { from, edge } = Some(self.arrivals[node]).filter(|&it| it != NO_ARRIVAL)?;
        Some(match from.checked_sub(self.graph.nodes.len() as u32) {
            Some(root) => (Source::Root(RootId(root)), self.graph.root_edges.all()[edge as usize]),
            None => (Source::Block(NodeId(from)), self.graph.edges.all()[edge as usize]),
        })
    }

    /// An edge, by its position among those of its source, and whether it retains.
    pub fn edge(&self, from: Source, position: usize) -> Option<(Edge, bool)> {
        let (first, edges) = self.edges_of(from);
        let edge = *edges.get(position)?;
        let retains = match edge.is_firm() {
            true => self.wave(from) == self.waves[edge.to],
            false => self.arrivals[edge.to] == self.arrival_by(from, first + position),
        };
        Some((edge, retains))
    }

    /// The edges of a source, and whether each retains.
    pub fn edges(&self, from: Source) -> impl Iterator<Item = (Edge, bool)> {
        (0..).map_while(move |position| self.edge(from, position))
    }

    pub fn retained_from(&self, from: Source) -> impl Iterator<Item = NodeId> {
        self.edges(from).filter(|&(_, retains)| retains).map(|(edge, _)| edge.to)
    }

    fn wave(&self, source: Source) -> u32 {
        match source {
            Source::Root(root) => self.root_waves[root],
            Source::Block(node) => self.waves[node],
        }
    }

    /// With the position of the first among all edges.
    fn edges_of(&self, from: Source) -> (usize, &[Edge]) {
        let (all, range) = match from {
            Source::Root(root) => (self.graph.root_edges.all(), self.graph.root_edges.range(root)),
            Source::Block(node) => (self.graph.edges.all(), self.graph.edges.range(node)),
        };
        (range.start, &all[range])
    }

    fn arrival_by(&self, from: Source, edge: usize) -> Arrival {
        let from = match from {
            Source::Root(root) => self.graph.nodes.len() + root.index(),
            Source::Block(node) => node.index(),
        };
        Arrival { from: from as u32, edge: edge as u32 }
    }

    /// Returns the number of waves.
    fn search_from_roots(&mut self) -> u32 {
        let mut roots: Vec<_> = self.graph.roots.entries().map(|(id, it)| (rank(it), id)).collect();
        roots.sort_unstable();
        let mut waves = 0;
        for wave in roots.chunk_by(|a, b| a.0 == b.0) {
            let first = self.order.len();
            for &(_, root) in wave {
                self.root_waves[root] = waves;
                self.follow(Source::Root(root), waves, Edge::is_firm);
            }
            self.spread(first, waves);
            waves += 1;
        }
        // A block that only these pointers lead to is not leaked, so one of them has to hold it.
        for strength in [Strength::Weak, Strength::Doubtful] {
            let mut next = 0;
            let mut roots = roots.iter().map(|&(_, root)| Source::Root(root));
            while self.order.len() < self.graph.nodes.len()
                && let Some(from) = roots.next().or_else(|| {
                    next += 1;
                    self.order.get(next - 1).copied().map(Source::Block)
                })
            {
                let first = self.order.len();
                self.follow(from, waves, |edge| edge.strength <= strength);
                self.spread(first, waves);
                waves += u32::from(self.order.len() > first);
            }
        }
        waves
    }

    /// Searches breadth first from the blocks that `order` has from `first` on. It takes a pointer
    /// that is no known field only when the fields lead no further.
    fn spread(&mut self, first: usize, wave: u32) {
        let (mut by_fields, mut by_any) = (first, first);
        while by_any < self.order.len() {
            while let Some(&node) = self.order.get(by_fields) {
                self.follow(Source::Block(node), wave, |it| {
                    it.is_firm() && it.field != FieldId::NONE
                });
                by_fields += 1;
            }
            for index in std::mem::replace(&mut by_any, by_fields)..by_fields {
                self.follow(Source::Block(self.order[index]), wave, Edge::is_firm);
            }
        }
    }

    fn follow(&mut self, from: Source, wave: u32, is_taken: impl Fn(&Edge) -> bool) {
        let (first, edges) = self.edges_of(from);
        for position in 0..edges.len() {
            let edge = self.edges_of(from).1[position];
            if is_taken(&edge) && self.waves[edge.to] == UNSEEN {
                self.waves[edge.to] = wave;
                self.arrivals[edge.to] = self.arrival_by(from, first + position);
                self.order.push(edge.to);
            }
        }
    }

    /// The oldest block of each strongly connected set of unreachable blocks that no other points
    /// to, oldest first.
    ///
    /// Searching from each block that no earlier search has seen leaves starts that only later
    /// starts can reach. Doing the same with those, in reverse, leaves the ones that none reaches.
    fn leak_heads(&self) -> Vec<NodeId> {
        let unseen = self.waves.entries().filter(|&(_, &wave)| wave == UNSEEN);
        let mut heads: Vec<_> = unseen.map(|(node, _)| node).collect();
        heads.sort_unstable_by_key(|&node| self.graph.ids[node]);
        for _ in 0..2 {
            let mut seen: Table<NodeId, bool> = self.waves.iter().map(|&it| it != UNSEEN).collect();
            let mut pending = Vec::new();
            heads.retain(|&head| {
                let fresh = !std::mem::replace(&mut seen[head], true);
                pending.extend(fresh.then_some(head));
                while let Some(node) = pending.pop() {
                    for edge in self.graph.edges.of(node).iter().filter(|edge| edge.is_firm()) {
                        if !std::mem::replace(&mut seen[edge.to], true) {
                            pending.push(edge.to);
                        }
                    }
                }
                fresh
            });
            heads.reverse();
        }
        heads
    }
}

/// Roots of equal rank make one wave. A frame outlasts those that it calls, which lie below it.
fn rank(root: &Root) -> (u8, Reverse<u64>) {
    match root.kind {
        RootKind::Global => (0, Reverse(0)),
        RootKind::ThreadLocal => (1, Reverse(0)),
        RootKind::Mapping | RootKind::Untracked => (2, Reverse(0)),
        RootKind::Stack => (3, Reverse(root.address)),
        RootKind::Register => (4, Reverse(0)),
    }
}
