//! Keeps a pointer to one object in a pool from claiming all that the pool's other objects hold.
//!
//! A *slab* is a block that a program has cut into equal *slots*. A graph has it as one node, so
//! every pointer into it seems to lead to everything behind it. Only here is it still known where
//! each pointer lands. So the heap is searched slot by slot, and where a few slots lead to far more
//! than their slab, the pointers to its other slots become weak.

mod find;
mod search;
mod slab;

use anyhow::Result;

use super::progress::Progress;
use super::scan::Draft;
use crate::trace::{Edge, Strength};
use search::Search;

pub fn weaken(draft: &mut Draft, progress: &Progress) -> Result<()> {
    let slabs = find::slabs(draft, progress)?;
    if slabs.is_empty() {
        return Ok(());
    }
    let (graph, search) = (&draft.graph, Search::run(draft, &slabs, progress)?);
    let of_roots = graph.roots.entries().flat_map(|(id, root)| {
        let is_weak = |edge: &Edge| {
            root.is_free_list() && slabs.contains_key(&edge.to)
                || search.is_aside(None, root.address, edge)
        };
        let weak = graph.root_edges.of(id).iter().enumerate().filter(move |it| is_weak(it.1));
        weak.map(move |it| (id, it.0))
    });
    let of_blocks = graph.nodes.entries().flat_map(|(id, node)| {
        let (edges, search) = (graph.edges.of(id).iter().enumerate(), &search);
        edges
            .filter(move |it| search.is_aside(Some(id), node.address, it.1))
            .map(move |it| (id, it.0))
    });
    let (of_roots, of_blocks) = (Vec::from_iter(of_roots), Vec::from_iter(of_blocks));
    let weaken = |edge: &mut Edge| edge.strength = edge.strength.max(Strength::Weak);
    of_roots.into_iter().for_each(|(id, at)| weaken(&mut draft.graph.root_edges.of_mut(id)[at]));
    of_blocks.into_iter().for_each(|(id, at)| weaken(&mut draft.graph.edges.of_mut(id)[at]));
    Ok(())
}
