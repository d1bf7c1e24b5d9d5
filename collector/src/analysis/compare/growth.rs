//! What grew between any two of a trace's moments with graphs.
//!
//! A worker that has a graph at only one of them has not grown by its whole heap, so only the
//! processes on both sides are compared.

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::holders::{HolderChange, holder_changes};
use crate::analysis::heap::{Graphs, Holders};
use crate::analysis::replay::{pid_count, saturating_sum};
use crate::trace::ProcessId;

pub struct Growth<'a> {
    /// The places of the old moment and of the new one.
    pub moments: [usize; 2],
    pub found: [&'a Holders; 2],
    pub changes: Vec<HolderChange>,
    /// How many processes have a graph on one side only.
    pub one_sided: usize,
    /// They are compared after all if no process is on both sides, or it would take too long.
    pub has_one_sided: bool,
}

/// Visits each moment with each earlier one. `found` has the holders of each. Graphs are searched
/// again for up to `blocks`, or for as many as all moments have together.
pub fn each_growth(
    graphs: &[Graphs],
    found: &[Holders],
    blocks: u64,
    mut visit: impl FnMut(Growth),
) -> Result<()> {
    let mut room = blocks.max(saturating_sum(graphs.iter().map(|it| it.live().count)));
    let mut searched = HashMap::<(usize, Vec<ProcessId>), Holders>::new();
    let pairs = (0..graphs.len()).cartesian_product(0..graphs.len());
    for (new, old) in pairs.filter(|&(new, old)| graphs[old].moment() < graphs[new].moment()) {
        let moments = [old, new];
        let [before, after] = moments.map(|at| processes(&graphs[at]));
        let common: Vec<ProcessId> = before.intersection(&after).copied().sorted().collect();
        let others = before.symmetric_difference(&after).copied();
        let one_sided = pid_count(graphs[new].selection.trace, others);

        let is_new = |&at: &usize| {
            graphs[at].chosen.len() > common.len() && !searched.contains_key(&(at, common.clone()))
        };
        let parts = moments.into_iter().filter(is_new).map(|at| (at, only(&graphs[at], &common)));
        let parts = parts.collect_vec();
        let cost = saturating_sum(parts.iter().map(|it| it.1.live().count));
        let has_one_sided = common.is_empty() || cost > room;
        if !has_one_sided {
            room -= cost;
            for (at, part) in parts {
                searched.insert((at, common.clone()), part.holders(None, false)?);
            }
        }
        let found = moments.map(|at| {
            searched.get(&(at, common.clone())).filter(|_| !has_one_sided).unwrap_or(&found[at])
        });
        visit(Growth { moments, found, changes: holder_changes(found), one_sided, has_one_sided });
    }
    Ok(())
}

fn processes(graphs: &Graphs) -> HashSet<ProcessId> {
    graphs.chosen.iter().map(|graph| graph.info.process).collect()
}

/// `processes` are rising.
fn only<'s>(graphs: &Graphs<'s>, processes: &[ProcessId]) -> Graphs<'s> {
    let mut chosen = graphs.chosen.clone();
    chosen.retain(|graph| processes.binary_search(&graph.info.process).is_ok());
    Graphs { selection: graphs.selection, chosen }
}
