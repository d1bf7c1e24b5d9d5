//! The state of a search for roots: those found so far, and the memory that they have taken.

use std::collections::BTreeMap;
use std::ops::Range;

use heaptrace_shared::layout::own_mark;

use crate::allocators::gaps;
use crate::graph::scan::{Draft, at_offset};
use crate::graph::symbols::SymbolCache;
use crate::graph::unrecorded::Unrecorded;
use crate::process::{Memory, Role};
use crate::trace::{Edge, Node, Root, RootKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Firm,
    /// Its pointers may be stale.
    Doubtful,
    /// It may be free memory, so what only it holds may be leaked.
    Unsure,
}

pub struct Found {
    pub root: Root,
    pub trust: Trust,
    pub edges: Vec<Edge>,
}

pub struct Finder<'a> {
    pub draft: &'a Draft,
    pub unrecorded: &'a Unrecorded,
    pub symbols: &'a mut SymbolCache,
    /// From the end of each range that is taken to its start. They do not overlap.
    taken: BTreeMap<u64, u64>,
    pub found: Vec<Found>,
}

pub fn root(kind: RootKind, name: &str, thread: Option<&str>, address: u64) -> Root {
    Root { kind, name: name.into(), thread: thread.map(str::to_owned), address }
}

impl<'a> Finder<'a> {
    /// Two kinds of memory are taken from the start, and so never scanned: our library keeps copies
    /// of registers, and an allocator's free memory keeps what it last held.
    pub fn new(draft: &'a Draft, unrecorded: &'a Unrecorded, symbols: &'a mut SymbolCache) -> Self {
        let copy = &draft.copy;
        let library = copy.modules.iter().filter(|module| module.role == Role::Own);
        let marked = (copy.mappings.iter().filter(|mapping| mapping.is_anonymous()))
            .flat_map(|mapping| copy.memory.page_heads(mapping.range.clone()))
            .filter(|&(start, [mark, _])| mark == own_mark(start))
            .map(|(start, [_, length])| start..start.saturating_add(length));
        // musl allocates from the gaps between a module's segments.
        let ours = library.flat_map(|it| &it.segments).map(|it| it.range.clone()).chain(marked);
        let mut finder = Self { draft, unrecorded, symbols, taken: BTreeMap::new(), found: vec![] };
        ours.chain(unrecorded.layout.ranges.to_vec()).for_each(|range| _ = finder.take(range));
        finder
    }

    /// Returns the parts of `range` that were not taken before, in order.
    pub fn take(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let later =
            self.taken.range(range.start.saturating_add(1)..).map(|(&end, &start)| start..end);
        let parts = Vec::from_iter(gaps(range, later));
        self.taken.extend(parts.iter().map(|part| (part.end, part.start)));
        parts
    }

    /// Takes `range`, and returns the pointers in what was left of it, each after its address.
    pub fn take_pointers(&mut self, range: Range<u64>) -> Vec<(u64, Edge)> {
        self.take(range).into_iter().flat_map(|part| pointers(self.draft, part)).collect()
    }

    /// The same, with offsets from the start of `range`, for the addresses that are `wanted`.
    pub fn take_edges(&mut self, range: Range<u64>, wanted: impl Fn(u64) -> bool) -> Vec<Edge> {
        let pointers = self.take_pointers(range.clone()).into_iter().filter(|it| wanted(it.0));
        pointers.map(|(address, edge)| at_offset(edge, address - range.start)).collect()
    }

    /// Takes what is left of `range` as one root.
    pub fn add_range(
        &mut self,
        kind: RootKind,
        name: &str,
        thread: Option<&str>,
        trust: Trust,
        range: Range<u64>,
    ) {
        let edges = self.take_edges(range.clone(), |_| true);
        self.add(root(kind, name, thread, range.start), trust, edges);
    }

    pub fn add(&mut self, root: Root, trust: Trust, edges: impl IntoIterator<Item = Edge>) {
        let edges = Vec::from_iter(edges);
        self.found.extend((!edges.is_empty()).then_some(Found { root, trust, edges }));
    }
}

/// The pointers in `range` that lie in no node, each after its address.
pub fn pointers(draft: &Draft, range: Range<u64>) -> impl Iterator<Item = (u64, Edge)> {
    let nodes: &[_] = &draft.graph.nodes;
    let first = nodes.partition_point(|node| node.address < range.start).saturating_sub(1);
    let gaps = gaps(range, nodes[first..].iter().map(Node::range));
    let words = gaps.flat_map(|gap| draft.copy.memory.words(gap));
    words.filter_map(|(address, word)| Some((address, draft.edge(word)?)))
}
