//! A graph beside the memory that it was read from, and the scan of its blocks for pointers.

use anyhow::{Result, ensure};

use super::copy::ProcessCopy;
use super::index::NodeIndex;
use super::reach::reach;
use crate::graph::progress::Progress;
use crate::process::arch;
use crate::trace::{Edge, Edges, Graph, Node, NodeId};

/// Progress is reported each time that so many bytes have been scanned.
const STRIDE: u64 = 4 << 20;
/// A tagged pointer counts only so far into its block: past a header, or up to an alignment.
const TAGGED_REACH: u64 = 128;
/// The largest header of an empty array, which is as large as its elements' alignment.
const LARGEST_COOKIE: u64 = 128;

/// What the steps that follow the scan work on. They may give nodes types, and edges fields and
/// the weak flag, but move no node. The nodes get their ids last, when the copy is gone.
pub struct Capture {
    pub copy: ProcessCopy,
    pub graph: Graph,
    pub(super) index: NodeIndex,
}

impl Capture {
    /// Finds the edges between `nodes`, which are in the order of their addresses.
    pub(super) fn scan(copy: ProcessCopy, nodes: Vec<Node>, progress: &Progress) -> Result<Self> {
        let index = NodeIndex::new(&nodes);
        let mut capture =
            Self { copy, graph: Graph { nodes: nodes.into(), ..Graph::default() }, index };
        let (mut edges, mut unreported) = (Edges::default(), 0);
        for (from, node) in capture.graph.nodes.entries() {
            let words = capture.copy.memory.words(node.address..node.address + node.size);
            words.for_each(|(address, word)| {
                if let Some(edge) = capture.edge(address - node.address, word) {
                    edges.push(from, edge);
                }
            });
            unreported += node.size;
            if unreported >= STRIDE {
                unreported = 0;
                ensure!(edges.all().len() < 1 << 31, "it has over 2 billion pointers");
                progress.report_share(
                    "scanning blocks",
                    from.0 as usize,
                    capture.graph.nodes.len(),
                )?;
            }
        }
        capture.graph.edges = edges;
        Ok(capture)
    }

    pub(super) fn into_graph(self) -> Graph {
        self.graph
    }

    /// For each node, whether a root leads to it.
    pub(super) fn reached(&self) -> Vec<bool> {
        let starts = self.graph.root_edges.all().iter().map(|edge| edge.to);
        let steps = |node| self.graph.edges.of(node).iter().map(|edge| edge.to);
        reach(self.graph.nodes.len(), starts, steps)
    }

    /// The block that `address` points into.
    #[inline]
    pub fn node_at(&self, address: u64) -> Option<NodeId> {
        self.index.find(&self.graph.nodes, address)
    }

    /// The edge that `word` makes, which lies at `offset` in its block or root. Until the roots are
    /// known, the weak flag marks a guess.
    #[inline]
    pub(super) fn edge(&self, offset: u64, word: u64) -> Option<Edge> {
        let (to, address, weak) = match (self.node_at(word), arch::untagged(word)) {
            (Some(to), _) => (to, word, false),
            (None, Some(address)) => (self.node_near_start(address)?, address, true),
            (None, None) => (self.empty_array(word)?, word, true),
        };
        Some(Edge {
            offset: offset.try_into().unwrap_or(u32::MAX),
            to,
            interior: address != self.graph.nodes[to].address,
            weak,
            ..Edge::default()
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
