//! Looks for the blocks that no root reaches in the members of packed structs.
//!
//! Trying every byte would take eight times as long as the scan. So only the starts of those blocks
//! are looked for, by their upper halves, which are few. That leaves out blocks below 4 GiB, whose
//! upper half is zero.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;

use super::progress::Progress;
use super::scan::{Draft, at_offset};
use super::symbols::SymbolCache;
use crate::process::Role;
use crate::symbols::SymbolKind;
use crate::trace::{Edge, Edges, Id, NodeId, Root, RootKind};

/// Adds an edge for each such pointer in a block or in a global variable.
pub fn add_edges(draft: &mut Draft, symbols: &mut SymbolCache, progress: &Progress) -> Result<()> {
    let (found, mut in_blocks) = (search(draft, progress)?, Vec::new());
    for &(address, to) in &found {
        let edge = |start: u64| at_offset(Edge { to, ..Edge::default() }, address - start);
        if let Some(from) = draft.node_at(address) {
            in_blocks.push((from, edge(draft.graph.nodes[from].address)));
        } else if let Some(module) =
            draft.copy.modules.at(address).filter(|it| it.role == Role::Program)
        {
            let symbol = symbols.symbol(module, SymbolKind::Variable, module.bias, address);
            let (name, start) =
                symbol.map_or_else(|| (module.label(address), address), |it| (it.0, it.1.start));
            let graph = &mut draft.graph;
            let root = Root { kind: RootKind::Global, name, thread: None, address: start };
            if graph.roots.last() != Some(&root) {
                graph.roots.push(root);
            }
            graph.root_edges.push(Id::from_index(graph.roots.len() - 1), edge(start));
        }
    }
    if !in_blocks.is_empty() {
        let (aligned, mut merged) = (draft.graph.edges.iter(), Edges::default());
        let in_order = aligned.merge_by(in_blocks, |a, b| (a.0, a.1.offset) <= (b.0, b.1.offset));
        in_order.for_each(|(from, edge)| merged.push(from, edge));
        draft.graph.edges = merged;
    }
    if !found.is_empty() {
        draft.reach_along_new_edges();
    }
    Ok(())
}

/// The address of each such pointer and the block that it points to, sorted.
fn search(draft: &Draft, progress: &Progress) -> Result<Vec<(u64, NodeId)>> {
    let (reached, nodes) = (&draft.reached, &draft.graph.nodes);
    let lost = nodes.iter().zip(reached).filter(|it| !it.1);
    let halves: BTreeSet<u32> = lost.map(|(node, _)| (node.address >> 32) as u32).collect();
    let mut found = Vec::new();
    for half in halves.into_iter().filter(|&half| half != 0).map(u32::to_le_bytes) {
        let finder = memchr::memmem::Finder::new(&half);
        for (start, bytes) in draft.copy.memory.parts(0..u64::MAX) {
            progress.report("scanning packed structs")?;
            let places = finder.find_iter(bytes).filter_map(|at| at.checked_sub(4));
            found.extend(places.filter(|at| at % 8 != 0).filter_map(|at| {
                let word = u64::from_le_bytes(*bytes[at..].first_chunk()?);
                let is_lost = |it: &NodeId| nodes[*it].address == word && !reached[it.index()];
                Some((start + at as u64, draft.node_at(word).filter(is_lost)?))
            }));
        }
    }
    found.sort_unstable();
    Ok(found)
}
