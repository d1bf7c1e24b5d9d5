//! The allocators' memory that no walk has covered.
//!
//! If the recording has every block, then all else in that memory is free, and no walk is needed.
//! Otherwise the memory is unsure, and stays a root.

use std::cell::LazyCell;
use std::ops::Range;

use super::allocator::{RecordedBlocks, StoppedProcess};
use super::arenas::{self, Arena, Bounds, VariableAt};
use super::detect::replaces_malloc;
use super::glibc::is_mapped;
use super::instance::Instance;
use super::layout::HeapLayout;
use super::ranges::Ranges;
use super::requests::Requests;
use crate::process::{LoadedModule, Role};
use crate::trace::{BlindSpot, Hides, Node};

/// What a recording knows besides its live blocks.
pub struct History<'a> {
    /// Whether no call of an allocator can have got past the hooks. The answer may take a while.
    pub saw_every_call: &'a dyn Fn() -> bool,
    pub is_attached: bool,
    /// The blocks that `realloc` is at work on, in order. Their memory may be gone.
    pub reallocating: &'a [Node],
    /// Some addresses that blocks have had, in order.
    pub once_used: &'a [u64],
}

pub struct Unwalked<'a> {
    process: &'a StoppedProcess<'a>,
    recorded: &'a RecordedBlocks<'a>,
    history: &'a History<'a>,
    requests: &'a Requests,
    has_all_blocks: LazyCell<bool, Box<dyn FnOnce() -> bool + 'a>>,
    /// Those of `Requests::of_allocators` that have had a recorded block. Any other allocator may
    /// be one that the hooks don't see.
    in_use: Vec<(u64, &'a Ranges)>,
    /// The module that defines `malloc`, unless that is the C library. It may only pass calls on.
    server: Option<&'a LoadedModule>,
}

impl<'a> Unwalked<'a> {
    pub fn new(
        process: &'a StoppedProcess<'a>,
        recorded: &'a RecordedBlocks<'a>,
        history: &'a History<'a>,
        requests: &'a Requests,
        mut exports: impl FnMut(&LoadedModule, &'static str) -> bool,
    ) -> Self {
        let has_had_block = |range: &Range<u64>| {
            let used = history.once_used;
            let next = used.get(used.partition_point(|&it| it < range.start));
            next.is_some_and(|it| range.contains(it)) || has_node(recorded.nodes, range)
        };
        let in_use = requests.of_allocators.iter().filter(|it| it.1.iter().any(has_had_block));
        let mut programs = process.modules.iter().filter(|it| it.role == Role::Program);
        // A `realloc` may have moved a block to where no event has told yet.
        let has_all_blocks =
            || recorded.are_all && history.reallocating.is_empty() && (history.saw_every_call)();
        Self {
            process,
            recorded,
            history,
            requests,
            has_all_blocks: LazyCell::new(Box::new(has_all_blocks)),
            in_use: in_use.map(|(&module, ranges)| (module, ranges)).collect(),
            server: programs.find(|module| replaces_malloc(|name| exports(module, name))),
        }
    }

    /// Whether there is a sign of an allocator besides the C library's.
    pub fn has_signs(&self) -> bool {
        !self.in_use.is_empty() || self.server.is_some()
    }

    fn is_in_use(&self, instance: &Instance) -> bool {
        !instance.is_in_c_library
            && self.in_use.iter().any(|it| [0, instance.module].contains(&it.0))
    }

    /// Whether this allocator needs no walk.
    pub fn covers(&self, instance: &Instance) -> bool {
        self.is_in_use(instance) && *self.has_all_blocks
    }

    /// Completes the `layout` that the walks have left. `others` are the allocators without one.
    pub fn add_to(
        &self,
        layout: &mut HeapLayout,
        walked: &[&Instance],
        others: &[&Instance],
        variable_at: VariableAt,
    ) {
        let (covered, nodes) = (layout.ranges.clone(), self.recorded.nodes);
        let mut has_blocks = false;
        for &(module, ranges) in &self.in_use {
            let rest = Vec::from_iter(ranges.iter().flat_map(|it| covered.outside(it.clone())));
            let has_nodes = rest.iter().any(|it| has_node(nodes, it));
            let is_walked =
                |it: &&Instance| !it.is_in_c_library && [0, it.module].contains(&module);
            match !has_nodes && walked.iter().any(is_walked) {
                true => layout.ranges.add(rest),
                false => layout.add_unwalked(rest, *self.has_all_blocks),
            }
            has_blocks |= has_nodes;
        }
        let arenas = self.arenas(&covered, variable_at);
        for Arena { given_out, .. } in arenas.iter().filter(|it| it.bounds == Bounds::Exact) {
            layout.add_unwalked(vec![given_out.clone()], *self.has_all_blocks);
        }
        layout.unsure.add(arenas.iter().map(|it| it.whole.clone()));
        has_blocks |= !arenas.is_empty();

        for instance in others.iter().filter(|it| self.is_in_use(it)) {
            layout.add_unwalked(instance.variables.clone(), *self.has_all_blocks);
        }
        let server = self.server.filter(|&module| !walked.iter().any(|it| it.is_in(module)));
        if let Some(library) = server.filter(|it| has_blocks && it.name().contains(".so")) {
            layout.unsure.add(library.data());
        }
        let serves_all = server.is_some() && nodes.is_empty();
        layout.lacks_older_blocks = self.history.is_attached && (has_blocks || serves_all);
        if layout.lacks_older_blocks || arenas.iter().any(|it| it.bounds == Bounds::Mapping) {
            layout.only_others = Some(self.requests.of_others.iter().cloned().collect());
        }
        self.explain(layout, has_blocks, server, others);
    }

    /// Where the recorded blocks lie that are in no heap and in no allocator's mappings.
    fn arenas(&self, covered: &Ranges, variable_at: VariableAt) -> Vec<Arena> {
        let History { reallocating, once_used, .. } = self.history;
        let requested = self.in_use.iter().flat_map(|it| it.1.iter());
        let known = Ranges::from_iter(requested.chain(covered.iter()).cloned());
        let strays = self.recorded.nodes.iter().filter(|node| {
            !known.holds(node.address)
                && reallocating.binary_search_by_key(&node.address, |it| it.address).is_err()
                && !is_mapped(self.process.memory, node.address)
        });
        arenas::find(self.process, self.requests, strays, once_used, variable_at)
    }

    fn explain(
        &self,
        layout: &mut HeapLayout,
        has_blocks: bool,
        server: Option<&LoadedModule>,
        others: &[&Instance],
    ) {
        // CPython carries mimalloc, and mostly leaves it idle.
        let is_python = |module: &LoadedModule| module.name().contains("python");
        let known = others.iter().find(|it| {
            self.is_in_use(it) || !self.process.modules.at(it.module).is_some_and(is_python)
        });
        let name = match (known, server) {
            (Some(known), _) => known.name.into(),
            (None, Some(module)) => format!("the allocator in {}", module.name()),
            (None, None) => "the program's own allocator".to_owned(),
        };
        let (text, hides) = if layout.lacks_older_blocks {
            return layout.lacks_walk(&format!("the heap of {name} can't be walked"), "are");
        } else if self.history.is_attached && known.is_some() {
            let which = if layout.has_only_older { "its" } else { "older" };
            let text =
                format!("no heap of a known version was found, so {which} blocks may be missing");
            (format!("it has {name}, but {text}"), Hides::Leaks)
        } else if has_blocks && known.is_none() {
            (format!("the variables of {name} count as roots, and may hide a leak"), Hides::Nothing)
        } else {
            return;
        };
        layout.blind_spots.push(BlindSpot { text, hides });
    }
}

fn has_node(nodes: &[Node], range: &Range<u64>) -> bool {
    !Node::starting_in(nodes, range).is_empty()
}
