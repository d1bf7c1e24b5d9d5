//! Tells the pointers that merely look into a block from those that own it.
//!
//! Whoever frees a block needs its start. So where no type says otherwise, a pointer into the middle
//! of a structure is a *cursor* if something else points to its start.

use super::ancestry::Ancestry;
use super::reach::{Reach, Source};
use crate::trace::{Edge, FieldId, NodeId, Table};

/// For each block, whether it has both a cursor and a pointer to its start.
pub struct Cursors(Table<NodeId, bool>);

impl Cursors {
    pub fn new(reach: &Reach, ancestry: &Ancestry) -> Self {
        let mut found: Table<NodeId, [bool; 2]> = vec![[false; 2]; reach.graph.nodes.len()].into();
        for from in reach.sources() {
            for (edge, retains) in reach.edges(from) {
                if retains && edge.is_firm() && !ancestry.leads_back(from, edge.to) {
                    found[edge.to][usize::from(edge.interior)] = true;
                }
            }
        }
        // Text is often held from behind its header, and a pointer to its start may be a leftover.
        let is_structure = |node| reach.retained_from(Source::Block(node)).next().is_some();
        Self(found.entries().map(|(node, &it)| it == [true; 2] && is_structure(node)).collect())
    }

    pub fn is_empty(&self) -> bool {
        !self.0.contains(&true)
    }

    pub fn has(&self, edge: Edge) -> bool {
        edge.interior && edge.field == FieldId::NONE && self.0[edge.to]
    }
}
