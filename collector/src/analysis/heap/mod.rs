//! What heap graphs say: who holds the memory, and what is leaked.
//!
//! [`Selection::graphs`] picks the graphs, and the methods of [`Graphs`] answer over all of them.
//! The filters choose which blocks count; paths may lead through any. Nothing here recurses, and
//! all work is within a logarithm of linear in the size of a graph.

mod choice;
mod classes;
mod dominators;
mod holders;
mod kinds;
mod leaks;
mod links;
mod owners;
mod predecessors;
mod reach;
mod steps;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub use choice::Graphs;
pub use classes::{Class, ClassTotal};
pub use holders::{Holder, Holders};
pub use leaks::{LeakGroup, LeakPart, LeakRole, Leaks};
pub use links::{Links, clip};
pub use reach::{Reach, Source};

use super::{Selection, SiteId, Sites};
use crate::trace::{Amount, GraphInfo, NodeId, PackedGraph};

/// One graph, unpacked and searched.
pub struct Heap<'s> {
    pub selection: &'s Selection<'s>,
    pub info: &'s GraphInfo,
    pub reach: Reach,
    sites: &'s Sites,
}

impl<'s> Heap<'s> {
    pub fn new(selection: &'s Selection<'s>, packed: &'s PackedGraph) -> Result<Self> {
        let reach = Reach::new(packed.unpack(selection.trace)?);
        Ok(Self { selection, info: &packed.info, reach, sites: selection.profile.sites() })
    }

    /// Whether the block passes the filters.
    pub fn counts(&self, node: NodeId) -> bool {
        self.selection.has_node(&self.reach.graph.nodes[node])
    }

    fn site(&self, node: NodeId) -> SiteId {
        self.sites.of_origin[self.reach.graph.nodes[node].origin]
    }

    fn amount(&self, node: NodeId) -> Amount {
        self.reach.graph.nodes[node].amount(self.selection.sample_bytes())
    }
}
