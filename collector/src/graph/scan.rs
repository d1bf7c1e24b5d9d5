//! The scan of all blocks for pointers.
//!
//! It is conservative: any aligned word that holds the address of a byte of a block counts as a
//! pointer to it. An address with a tag in its high bits and the end of an empty array are only
//! guesses, which `roots` drops where something else leads to the block.

use anyhow::{Result, ensure};

use super::copy::ProcessCopy;
use super::index::NodeIndex;
use super::progress::Progress;
use super::reach::reach;
use crate::process::{Memory, Stack, StackReader, arch};
use crate::trace::{Edge, Edges, Graph, Id, Node, NodeId, Strength};

/// Progress is reported each time that so many bytes have been scanned.
const STRIDE: u64 = 4 << 20;
/// A tagged pointer counts only so far into its block: past a header, or up to an alignment.
const TAGGED_REACH: u64 = 128;
/// The largest header of an empty array, which is as large as its elements' alignment.
const LARGEST_COOKIE: u64 = 128;
/// The lengths of a header that has only the size of its block.
const SIZE_HEADERS: [u64; 2] = [8, 16];

/// A graph in the making, beside the memory that it is read from. The steps that follow the scan
/// add roots, edges, types and fields, but move no node.
pub struct Draft {
    pub copy: ProcessCopy,
    /// One for each of its threads.
    pub stacks: Vec<Stack>,
    pub graph: Graph,
    pub index: NodeIndex,
    /// For each node, whether one of the roots found so far leads to it.
    pub reached: Vec<bool>,
}

impl Draft {
    /// Finds the edges between `nodes`, which are in the order of their addresses.
    pub fn scan(copy: ProcessCopy, nodes: Vec<Node>, progress: &Progress) -> Result<Self> {
        let (index, count) = (NodeIndex::new(&nodes), nodes.len());
        let graph = Graph { nodes: nodes.into(), ..Graph::default() };
        let mut reader = StackReader::new(&copy, &copy.mappings, &copy.modules);
        let stacks = copy.threads.iter().map(move |thread| reader.unwind(thread)).collect();
        let mut draft = Self { copy, stacks, graph, index, reached: vec![false; count] };
        let (mut edges, mut unreported) = (Edges::default(), 0);
        for (from, node) in draft.graph.nodes.entries() {
            draft.copy.memory.words(node.range()).for_each(|(address, word)| {
                if let Some(edge) = draft.edge(word) {
                    edges.push(from, at_offset(edge, address - node.address));
                }
            });
            unreported += node.size;
            if unreported >= STRIDE {
                unreported = 0;
                ensure!(edges.all().len() < 1 << 31, "it has over 2 billion pointers");
                progress.report_share("scanning blocks", from.index(), count)?;
            }
        }
        draft.graph.edges = edges;
        Ok(draft)
    }

    /// Marks all that these edges of roots lead to, but not through a guess.
    pub fn reach_from<'a>(&mut self, edges: impl IntoIterator<Item = &'a Edge>) {
        let sure = |edge: &Edge| edge.is_firm().then_some(edge.to);
        let steps = |node| self.graph.edges.of(node).iter().filter_map(sure);
        reach(&mut self.reached, edges.into_iter().filter_map(sure), steps);
    }

    /// To be called once the graph has got more edges.
    pub fn reach_along_new_edges(&mut self) {
        let (graph, is_reached) = (&self.graph, |node: NodeId| self.reached[node.index()]);
        let outward = graph.edges.iter().filter(|it| is_reached(it.0) && !is_reached(it.1.to));
        let starts = Vec::from_iter(outward.map(|it| it.1).chain(graph.root_edges.all().to_vec()));
        self.reach_from(&starts);
    }

    /// The block that `address` points into.
    #[inline]
    pub fn node_at(&self, address: u64) -> Option<NodeId> {
        self.index.find(&self.graph.nodes, address)
    }

    /// The edge that `word` makes, at offset 0. Until the roots are known, only a guess is doubtful.
    #[inline]
    pub fn edge(&self, word: u64) -> Option<Edge> {
        let (to, address, strength) = match (self.node_at(word), arch::untagged(word)) {
            (Some(to), _) => (to, word, Strength::Firm),
            (None, Some(address)) => (self.node_near_start(address)?, address, Strength::Doubtful),
            (None, None) => (self.empty_array(word)?, word, Strength::Doubtful),
        };
        let interior = !self.is_start(&self.graph.nodes[to], address);
        Some(Edge { to, interior, strength, ..Edge::default() })
    }

    pub fn edges(&self, words: impl Iterator<Item = u64>) -> impl Iterator<Item = Edge> {
        words.filter_map(|word| self.edge(word))
    }

    /// A wrapper of `malloc` may note the size in a header, and hand out what follows as the block.
    #[inline]
    fn is_start(&self, node: &Node, address: u64) -> bool {
        let header = address - node.address;
        header == 0
            || SIZE_HEADERS.contains(&header)
                && self.copy.memory.word(node.address).is_some_and(|size| {
                    let size = if size == node.size { size } else { size.saturating_add(header) };
                    size == node.size
                        || node.is_older()
                            && size < node.size
                            && self.copy.heaps.may_round(size, node.size)
                })
    }

    fn node_near_start(&self, address: u64) -> Option<NodeId> {
        self.node_at(address).filter(|&it| address - self.graph.nodes[it].address <= TAGGED_REACH)
    }

    /// `new T[0]` may return the end of a block that holds only the number of elements.
    #[inline]
    fn empty_array(&self, end: u64) -> Option<NodeId> {
        let count = end.checked_sub(8).filter(|it| it % 8 == 0)?;
        self.node_at(count).filter(|&it| {
            let size = self.graph.nodes[it].size;
            size.is_power_of_two()
                && (8..=LARGEST_COOKIE).contains(&size)
                && self.copy.memory.word(count) == Some(0)
        })
    }
}

#[inline]
pub fn at_offset(edge: Edge, offset: u64) -> Edge {
    Edge { offset: offset.try_into().unwrap_or(u32::MAX), ..edge }
}
