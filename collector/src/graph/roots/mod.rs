//! Finds and names the pointers to blocks that lie outside all blocks.
//!
//! All copied memory is scanned, but for what is known to be stale or to be an allocator's or ours.
//! Each byte counts for the first root that takes it, so the more exact sources go first: `threads`,
//! `variables`, and then `others`. `finder` has what they share.
//!
//! Some memory, such as libc's stack frames, is full of pointers that were left behind. They would
//! pass for holders, so such a root is doubtful: it keeps only the blocks that no firm root reaches.

mod finder;
mod others;
mod threads;
mod variables;

use anyhow::Result;
use finder::{Finder, Found, Trust};

use super::inventory::Inventory;
use super::progress::Progress;
use super::scan::Draft;
use super::symbols::SymbolCache;
use super::unrecorded::Unrecorded;
use crate::process::Descriptor;
use crate::symbols::SymbolKind;
use crate::trace::{BlindSpot, Edge, Hides, Id, Strength};

/// Adds the roots to the graph, and marks the nodes that they reach. Says so if some may be
/// leaked though a root reaches them.
pub fn add(
    draft: &mut Draft,
    unrecorded: &Unrecorded,
    descriptors: &[Descriptor],
    inventory: &Inventory,
    symbols: &mut SymbolCache,
    progress: &Progress,
) -> Result<Option<BlindSpot>> {
    progress.report("scanning roots")?;
    let mut finder = Finder::new(draft, unrecorded, symbols);
    finder.scan_threads(descriptors);
    progress.report("scanning roots")?;
    finder.scan_unsure();
    for module in draft.copy.modules.iter() {
        for data in module.data() {
            finder.scan_variables(module, SymbolKind::Variable, module.bias, data, None);
        }
    }
    finder.scan_untracked(inventory);
    finder.scan_mappings();
    progress.report("scanning roots")?;

    let mut found = finder.found;
    drop_needless_edges(&mut found, draft);
    let (unsure, others): (Vec<_>, _) = found.into_iter().partition(|it| it.trust == Trust::Unsure);
    keep(others, draft);
    if unsure.is_empty() {
        return Ok(None);
    }
    let before = draft.reached.clone();
    keep(unsure, draft);
    let inherited = inventory.older.filter(|_| inventory.forked);
    let changes = draft.graph.nodes.iter().zip(before.iter().zip(&draft.reached));
    let mut held = changes.filter(|(node, (was, is))| was != is && Some(node.origin) != inherited);
    let text = "some blocks are held only by the allocator's memory, in which free can't be told \
                from used, so they may be leaked";
    Ok(held.next().map(|_| BlindSpot { text: text.into(), hides: Hides::Leaks }))
}

fn keep(found: Vec<Found>, draft: &mut Draft) {
    for Found { root, edges, .. } in found.into_iter().filter(|found| !found.edges.is_empty()) {
        draft.reach_from(&edges);
        let from = draft.graph.roots.push(root);
        edges.into_iter().for_each(|edge| draft.graph.root_edges.push(from, edge));
    }
}

/// The scan's guesses, and then the doubtful roots, keep only the blocks that nothing surer reaches.
fn drop_needless_edges(found: &mut [Found], draft: &mut Draft) {
    let reach_from_firm = |found: &[Found], draft: &mut Draft| {
        let firm = found.iter().filter(|it| it.trust == Trust::Firm);
        draft.reach_from(firm.flat_map(|it| &it.edges));
    };
    reach_from_firm(found, draft);
    let mut has_guesses = false;
    let mut settle = |edge: &mut Edge| {
        let is_guess = !edge.is_firm();
        edge.strength = Strength::Firm;
        let is_kept = !is_guess || !draft.reached[edge.to.index()];
        has_guesses |= is_guess && is_kept;
        is_kept
    };
    draft.graph.edges.retain(&mut settle);
    found.iter_mut().for_each(|found| found.edges.retain_mut(&mut settle));
    if has_guesses {
        draft.reach_along_new_edges();
        reach_from_firm(found, draft);
    }
    for doubtful in found.iter_mut().filter(|found| found.trust != Trust::Firm) {
        doubtful.edges.retain(|edge| !draft.reached[edge.to.index()]);
    }
}
