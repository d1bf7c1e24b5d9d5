//! Finds and names the pointers to blocks that lie outside all blocks.
//!
//! All copied memory is scanned, but for what is known to be dead or to be the allocator's or ours.
//! Some of it, such as libc's stack frames, is full of pointers that were left behind. They would
//! pass for holders, so such a root keeps only the blocks that no firm root reaches.

mod claims;
mod threads;
mod variables;

use std::ops::Range;

use anyhow::Result;
use claims::Claims;
use heaptrace_shared::layout::own_mark;

use super::heaps::Heaps;
use super::names::Names;
use super::reach::reach;
use super::{Capture, Inventory};
use crate::graph::progress::Progress;
use crate::process::Descriptor;
use crate::process::Role;
use crate::symbols::SymbolKind;
use crate::trace::{Edge, Graph, Id, Root, RootKind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    Firm,
    Doubtful,
}

struct Found {
    root: Root,
    trust: Trust,
    edges: Vec<Edge>,
}

struct Finder<'a> {
    capture: &'a Capture,
    heaps: &'a Heaps,
    names: &'a mut Names,
    claims: Claims,
    found: Vec<Found>,
}

pub fn add_roots(
    capture: &mut Capture,
    heaps: &Heaps,
    descriptors: &[Descriptor],
    inventory: &Inventory,
    names: &mut Names,
    progress: &Progress,
) -> Result<()> {
    progress.report("scanning roots")?;
    let mut finder = Finder { capture, heaps, names, claims: Claims::default(), found: Vec::new() };
    finder.pass_over_foreign_memory();
    finder.scan_threads(descriptors);
    progress.report("scanning roots")?;
    for module in &capture.copy.modules {
        for data in module.data() {
            finder.scan_variables(module, SymbolKind::Variable, module.bias, data, None);
        }
    }
    finder.scan_untracked(inventory);
    finder.scan_mappings();
    progress.report("scanning roots")?;

    let mut found = finder.found;
    drop_needless_doubts(&mut found, &mut capture.graph);
    for Found { root, edges, .. } in found.into_iter().filter(|found| !found.edges.is_empty()) {
        let from = capture.graph.roots.push(root);
        edges.into_iter().for_each(|edge| capture.graph.root_edges.push(from, edge));
    }
    Ok(())
}

impl<'a> Finder<'a> {
    /// Our library keeps copies of registers, and free chunks keep what they last held.
    fn pass_over_foreign_memory(&mut self) {
        let copy = &self.capture.copy;
        let library = copy.modules.iter().filter(|module| module.role == Role::Own);
        let marked = (copy.mappings.iter().filter(|mapping| mapping.is_anonymous()))
            .flat_map(|mapping| copy.memory.page_heads(mapping.range.clone()))
            .filter(|&(start, [mark, _])| mark == own_mark(start))
            .map(|(start, [_, length])| start..start.saturating_add(length));
        let library = library.map(|module| module.range.clone());
        for range in library.chain(marked).chain(self.heaps.ranges.iter().cloned()) {
            self.claims.claim(range);
        }
    }

    fn scan_untracked(&mut self, inventory: &Inventory) {
        let (capture, heaps) = (self.capture, self.heaps);
        let mut add = |name: &str, trust: Trust, edges: &mut dyn Iterator<Item = Edge>| {
            self.add(RootKind::Untracked, None, 0, trust, edges.collect(), |_| name.into());
        };
        let within = |ranges: &'a [Range<u64>]| {
            ranges.iter().flat_map(|range| pointers(capture, range.clone())).map(|(_, edge)| edge)
        };
        if inventory.is_sampled() {
            add("blocks that were not sampled", Trust::Firm, &mut within(&heaps.untracked));
        } else {
            // They are mostly on their way in or out, with what they last held.
            add(
                "blocks that the recording did not see",
                Trust::Doubtful,
                &mut within(&heaps.untracked),
            );
        }
        let mut in_slack = heaps.slack_words.iter().filter_map(|&word| capture.edge(0, word));
        add("room beyond a block's requested size", Trust::Doubtful, &mut in_slack);
        let mut moving =
            inventory.reallocating.iter().filter_map(|node| capture.edge(0, node.address));
        add("a call of realloc", Trust::Doubtful, &mut moving);
        add("memory from sbrk", Trust::Doubtful, &mut within(&heaps.foreign));
        let kernel = &capture.copy.kernel;
        for (name, words) in [
            ("an epoll set", &kernel.of_epoll_sets),
            ("a POSIX timer", &kernel.of_timers),
            ("an io_uring", &kernel.of_rings),
        ] {
            add(name, Trust::Doubtful, &mut words.iter().filter_map(|&word| capture.edge(0, word)));
        }
    }

    fn scan_mappings(&mut self) {
        for mapping in &self.capture.copy.mappings {
            let (kind, trust, name) = match (&*mapping.name, self.heaps.other_allocator) {
                ("" | "[heap]", Some(_)) => {
                    (RootKind::Untracked, Trust::Doubtful, "the allocator's memory, or a mapping")
                }
                ("[heap]", None) => (RootKind::Untracked, Trust::Doubtful, "memory from sbrk"),
                ("", None) => (RootKind::Mapping, Trust::Firm, "anonymous mapping"),
                (name, _) => (RootKind::Mapping, Trust::Firm, name),
            };
            let edges = self.claim_edges(mapping.range.clone(), |_| true);
            self.add(kind, None, mapping.range.start, trust, edges, |_| name.into());
        }
    }

    /// Claims `range`, and returns the pointers in what was left of it, each after its address.
    fn claim_pointers(&mut self, range: Range<u64>) -> Vec<(u64, Edge)> {
        self.claims.claim(range).into_iter().flat_map(|part| pointers(self.capture, part)).collect()
    }

    /// The same, with offsets from the start of `range`, for the addresses that are `wanted`.
    fn claim_edges(&mut self, range: Range<u64>, wanted: impl Fn(u64) -> bool) -> Vec<Edge> {
        let pointers = self.claim_pointers(range.clone()).into_iter().filter(|it| wanted(it.0));
        pointers.map(|(address, edge)| at_offset(edge, address - range.start)).collect()
    }

    /// Looks the name up only if there are edges.
    fn add(
        &mut self,
        kind: RootKind,
        thread: Option<&str>,
        address: u64,
        trust: Trust,
        edges: Vec<Edge>,
        name: impl FnOnce(&mut Names) -> String,
    ) {
        if !edges.is_empty() {
            let root =
                Root { kind, name: name(self.names), thread: thread.map(str::to_owned), address };
            self.found.push(Found { root, trust, edges });
        }
    }
}

fn at_offset(edge: Edge, offset: u64) -> Edge {
    Edge { offset: offset.try_into().unwrap_or(u32::MAX), ..edge }
}

/// The pointers in `range` that lie in no node, each after its address.
fn pointers(capture: &Capture, range: Range<u64>) -> impl Iterator<Item = (u64, Edge)> {
    let nodes: &[_] = &capture.graph.nodes;
    let first = nodes.partition_point(|node| node.address < range.start).saturating_sub(1);
    let inside = nodes[first..].iter().take_while(move |node| node.address < range.end);
    let taken = inside.map(|node| node.address..node.address + node.size);
    let mut at = range.start;
    let gaps = taken.chain(std::iter::once(range.end..range.end)).map(move |taken| {
        let gap = at..taken.start;
        at = at.max(taken.end);
        gap
    });
    let words = gaps.filter(|gap| !gap.is_empty()).flat_map(|gap| capture.copy.memory.words(gap));
    words.filter_map(|(address, word)| Some((address, capture.edge(0, word)?)))
}

/// The scan's guesses, and then the doubtful roots, keep only the blocks that need them.
fn drop_needless_doubts(found: &mut [Found], graph: &mut Graph) {
    let firmly_reached = |found: &[Found], graph: &Graph| {
        let firm = found.iter().filter(|found| found.trust == Trust::Firm);
        let starts = firm.flat_map(|found| &found.edges).filter(|it| !it.weak).map(|it| it.to);
        let steps = |node| graph.edges.of(node).iter().filter(|it| !it.weak).map(|it| it.to);
        reach(graph.nodes.len(), starts, steps)
    };
    let mut reached = firmly_reached(found, graph);
    let mut has_guesses = false;
    let mut settle = |edge: &mut Edge| {
        let is_guess = std::mem::take(&mut edge.weak);
        let is_kept = !is_guess || !reached[edge.to.index()];
        has_guesses |= is_guess && is_kept;
        is_kept
    };
    graph.edges.retain(&mut settle);
    found.iter_mut().for_each(|found| found.edges.retain_mut(&mut settle));
    if has_guesses {
        reached = firmly_reached(found, graph);
    }
    for doubtful in found.iter_mut().filter(|found| found.trust == Trust::Doubtful) {
        doubtful.edges.retain(|edge| !reached[edge.to.index()]);
    }
}
