//! One graph, unpacked and searched, with the filters that choose among its blocks.

use anyhow::Result;

use super::{Reach, free_lists};
use crate::analysis::{Selection, SiteId, Sites};
use crate::trace::{Amount, GraphInfo, Node, NodeId, PackedGraph};

pub struct Heap<'s> {
    pub selection: &'s Selection<'s>,
    pub info: &'s GraphInfo,
    pub reach: Reach,
    sites: &'s Sites,
}

impl Selection<'_> {
    /// Whether a block of a graph passes the filters.
    pub fn has_node(&self, node: &Node) -> bool {
        self.has_origin[node.origin] && (self.born().start..self.born().end).contains(&node.born)
    }
}

impl<'s> Heap<'s> {
    pub fn new(selection: &'s Selection<'s>, packed: &'s PackedGraph) -> Result<Self> {
        let mut graph = packed.unpack(selection.trace)?;
        free_lists::weaken(&mut graph);
        let reach = Reach::new(graph);
        Ok(Self { selection, info: &packed.info, reach, sites: selection.profile.sites() })
    }

    /// Whether the block passes the filters.
    pub fn counts(&self, node: NodeId) -> bool {
        self.selection.has_node(&self.reach.graph.nodes[node])
    }

    pub(super) fn site(&self, node: NodeId) -> SiteId {
        self.sites.of_origin[self.reach.graph.nodes[node].origin]
    }

    pub(super) fn amount(&self, node: NodeId) -> Amount {
        self.reach.graph.nodes[node].amount(self.selection.sample_bytes())
    }
}
