//! A graph beside the memory that it was read from, and the scan of its blocks for pointers.

use anyhow::{Result, ensure};

use super::index::NodeIndex;
use crate::collect::inspect::{ProcessCopy, Progress};
use crate::trace::{Edge, Edges, Graph, Node, NodeId};

/// Progress is reported each time that so many bytes have been scanned.
const STRIDE: u64 = 4 << 20;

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

    /// The block that `address` points into.
    #[inline]
    pub fn node_at(&self, address: u64) -> Option<NodeId> {
        self.index.find(&self.graph.nodes, address)
    }

    /// The edge that `word` makes, which lies at `offset` in its block or root.
    #[inline]
    pub(super) fn edge(&self, offset: u64, word: u64) -> Option<Edge> {
        let to = self.node_at(word)?;
        let interior = word != self.graph.nodes[to].address;
        Some(Edge {
            offset: offset.try_into().unwrap_or(u32::MAX),
            to,
            interior,
            ..Edge::default()
        })
    }
}
