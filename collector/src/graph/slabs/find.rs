//! Knows a slab by the pointers into it: they are many, land at even steps, and none is to the whole.

use std::collections::BTreeSet;

use anyhow::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use super::slab::{Slab, Slabs, landing};
use crate::graph::progress::Progress;
use crate::graph::scan::Draft;
use crate::trace::{Edge, NodeId, RootKind};

const SMALLEST: u64 = 1024;
const SMALLEST_SLOT: u64 = 16;
/// The step is taken from the pointers that land this near to the start, at so many places at least.
const SAMPLED: u64 = 64 << 10;
const FEWEST_SLOTS: usize = 16;
/// So many pointers from outside lead into a slab at least. So many globals make it one in any case.
const MANY: usize = 8;
/// A block with so many pointers into slabs has objects of a pool, also where one is a slab's first.
const SEVERAL: usize = 4;

#[derive(Default)]
struct Landings {
    offsets: BTreeSet<u64>,
    from_outside: usize,
    from_roots: usize,
}

pub fn slabs(draft: &Draft, progress: &Progress) -> Result<Slabs> {
    let (graph, mut all) = (&draft.graph, HashMap::<NodeId, Landings>::new());
    let mut note = |from: Option<NodeId>, start: u64, edge: &Edge| {
        if graph.nodes[edge.to].size >= SMALLEST && !graph.edges.of(edge.to).is_empty() {
            let landings = all.entry(edge.to).or_default();
            landings.offsets.extend(landing(draft, start, edge).filter(|&it| it < SAMPLED));
            landings.from_outside += usize::from(from != Some(edge.to));
            landings.from_roots += usize::from(from.is_none());
        }
    };
    let is_inward = |edge: &Edge| edge.interior && edge.is_firm();
    progress.report("looking for pools")?;
    for (from, edge) in graph.edges.iter().filter(|it| is_inward(&it.1)) {
        note(Some(from), graph.nodes[from].address, &edge);
    }
    for (root, edge) in graph.root_edges.iter().filter(|it| is_inward(&it.1)) {
        if graph.roots[root].kind == RootKind::Global {
            note(None, graph.roots[root].address, &edge);
        }
    }
    let mut slabs = Slabs::from_iter(all.iter().filter_map(|(&id, it)| Some((id, it.slab()?))));
    if slabs.is_empty() {
        return Ok(slabs);
    }

    progress.report("looking for pools")?;
    let mut arrays = Vec::new();
    let of_roots = graph.roots.entries().map(|it| graph.root_edges.of(it.0));
    let of_blocks = graph.nodes.entries().map(|it| graph.edges.of(it.0));
    for edges in of_roots.chain(of_blocks) {
        let inward = edges.iter().filter(|it| it.is_firm() && slabs.contains_key(&it.to));
        if inward.clone().filter(|it| it.interior).take(SEVERAL).count() < SEVERAL {
            arrays.extend(inward.filter(|it| !it.interior).map(|it| it.to));
        }
    }
    arrays.iter().filter(|it| all[*it].from_roots < MANY).for_each(|it| _ = slabs.remove(it));
    Ok(slabs)
}

impl Landings {
    fn slab(&self) -> Option<Slab> {
        (self.offsets.len() >= FEWEST_SLOTS && self.from_outside >= MANY).then_some(())?;
        let steps = || self.offsets.iter().tuple_windows().map(|(a, b)| (*a, b - a));
        let (stride, count) =
            steps().map(|it| it.1).counts().into_iter().max_by_key(|it| (it.1, it.0))?;
        let even = steps().filter(|it| it.1.is_multiple_of(stride)).count();
        let all = self.offsets.len() - 1;
        (stride >= SMALLEST_SLOT && count * 2 >= all && even * 4 >= all * 3).then_some(())?;
        let (start, _) = steps().find(|it| it.1 == stride)?;
        Some(Slab { second: start % stride, stride })
    }
}
