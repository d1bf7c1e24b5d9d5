//! Which blocks the roots reach, by which path, and which pointers count as holding.
//!
//! Stacks and registers are full of passing and stale pointers. If each counted, a list would have
//! no holder whenever some frame had looked at its head. So the graph is searched in waves, from
//! the most lasting roots to the least, and a block belongs to the first wave that reaches it. A
//! pointer *retains* only within its wave. What only weak pointers lead to makes later waves, and then
//! what only doubtful ones do: of these, only the pointer that the search came by retains.
//! Unreachable blocks come last, one wave for each leak.

use hashbrown::HashMap;

use crate::trace::{Edge, FieldId, Graph, Id, NodeId, RootId, Strength, Table};

const UNSEEN: u32 = u32::MAX;

/// What an edge starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Root(RootId),
    Block(NodeId),
}

/// The edge by which the search came to a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Arrival {
    /// A node's index, or a root's plus the number of nodes.
    from: u32,
    /// A position among all edges of nodes, or of roots. The shortcuts follow those.
    edge: u32,
}

pub(super) const NO_ARRIVAL: Arrival = Arrival { from: u32::MAX, edge: u32::MAX };

pub struct Reach {
    pub graph: Graph,
    waves: Table<NodeId, u32>,
    root_waves: Table<RootId, u32>,
    pub(super) arrivals: Table<NodeId, Arrival>,
    /// Every block, each after the one that it was reached from.
    pub(super) order: Vec<NodeId>,
    reachable: usize,
    /// How many waves have only firm pointers on their paths.
    firm_waves: u32,
    /// Edges that stand for a run of a list's links, and the positions of each source's among them.
    shortcuts: Vec<Edge>,
    shortcuts_of: HashMap<Source, Vec<usize>>,
}

/// A search that adds the blocks that it reaches to its `order`.
pub(super) trait Search {
    fn order(&self) -> &[NodeId];

    fn follow(&mut self, from: Source, is_taken: impl Fn(&Edge) -> bool);

    /// A frame may have a copy of a variable's pointer, and the path should name the variable.
    fn start(&mut self, root: RootId) {
        self.follow(Source::Root(root), |it| it.field != FieldId::NONE);
        self.follow(Source::Root(root), |it| it.field == FieldId::NONE);
    }

    /// Searches breadth first from the blocks that `order` has from `first` on. It takes a pointer
    /// that is no known field only when the fields lead no further.
    fn spread(&mut self, first: usize) {
        let (mut by_fields, mut by_any) = (first, first);
        while by_any < self.order().len() {
            while let Some(&node) = self.order().get(by_fields) {
                self.follow(Source::Block(node), |it| it.field != FieldId::NONE);
                by_fields += 1;
            }
            for index in std::mem::replace(&mut by_any, by_fields)..by_fields {
                self.follow(Source::Block(self.order()[index]), |_| true);
            }
        }
    }
}

/// The search along the firm pointers of the wave with this number.
struct Wave<'a>(&'a mut Reach, u32);

impl Search for Wave<'_> {
    fn order(&self) -> &[NodeId] {
        &self.0.order
    }

    fn follow(&mut self, from: Source, is_taken: impl Fn(&Edge) -> bool) {
        self.0.follow(from, self.1, |edge| edge.is_firm() && is_taken(edge));
    }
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
            firm_waves: 0,
            shortcuts: Vec::new(),
            shortcuts_of: HashMap::new(),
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
        let (source, edges) = match from.checked_sub(self.graph.nodes.len() as u32) {
            Some(root) => (Source::Root(RootId(root)), self.graph.root_edges.all()),
            None => (Source::Block(NodeId(from)), self.graph.edges.all()),
        };
        let shortcut = (edge as usize).checked_sub(edges.len());
        Some((source, shortcut.map_or_else(|| edges[edge as usize], |it| self.shortcuts[it])))
    }

    pub(super) fn is_firmly_reached(&self, node: NodeId) -> bool {
        self.arrival(node).is_some_and(|(_, edge)| edge.is_firm())
    }

    /// Whether an edge is a known field of a block that less lasting roots hold. Unlike a word in a
    /// frame it is no passing pointer, so its target outlives the holder that has it.
    pub(super) fn holds_from_later_wave(&self, from: Source, edge: Edge) -> bool {
        let later = self.waves[edge.to] + 1..self.firm_waves;
        edge.is_firm()
            && edge.field != FieldId::NONE
            && matches!(from, Source::Block(node) if later.contains(&self.waves[node]))
    }

    /// The roots, and then the reachable blocks.
    pub(super) fn sources(&self) -> impl Iterator<Item = Source> {
        let roots = self.graph.roots.entries().map(|(id, _)| Source::Root(id));
        roots.chain(self.reachable().iter().copied().map(Source::Block))
    }

    /// The edges of a source, and whether each retains.
    pub fn edges(&self, from: Source) -> impl Iterator<Item = (Edge, bool)> {
        let ((first, edges), wave) = (self.edges_of(from), self.wave(from));
        let own = (first..).zip(edges).map(move |(position, &edge)| match edge.is_firm() {
            true => (edge, wave == self.waves[edge.to]),
            false => (edge, self.arrivals[edge.to] == self.arrival_by(from, position)),
        });
        let shortcuts = self.shortcuts_of.get(&from).map_or(&[][..], |it| it);
        own.chain(shortcuts.iter().map(|&it| (self.shortcuts[it], true)))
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

    /// By an edge's position among those of its source.
    pub(super) fn arrival_at(&self, from: Source, position: usize) -> Arrival {
        self.arrival_by(from, self.edges_of(from).0 + position)
    }

    pub(super) fn arrival_by_shortcut(&self, from: Source, shortcut: usize) -> Arrival {
        let edges = match from {
            Source::Root(_) => self.graph.root_edges.all(),
            Source::Block(_) => self.graph.edges.all(),
        };
        self.arrival_by(from, edges.len() + shortcut)
    }

    pub(super) fn add_shortcut(&mut self, from: Source, edge: Edge) {
        self.shortcuts_of.entry(from).or_default().push(self.shortcuts.len());
        self.shortcuts.push(edge);
    }

    /// Roots of equal rank make one wave. Returns the number of waves.
    fn search_from_roots(&mut self) -> u32 {
        let mut roots: Vec<_> =
            self.graph.roots.entries().map(|(id, it)| (it.rank(), id)).collect();
        roots.sort_unstable();
        let mut waves = 0;
        for wave in roots.chunk_by(|a, b| a.0 == b.0) {
            let first = self.order.len();
            for &(_, root) in wave {
                self.root_waves[root] = waves;
                Wave(self, waves).start(root);
            }
            self.spread(first, waves);
            waves += 1;
        }
        self.firm_waves = waves;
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

    fn spread(&mut self, first: usize, wave: u32) {
        Wave(self, wave).spread(first);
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
