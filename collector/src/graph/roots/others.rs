//! The roots that belong to no thread and no variable.

use std::ops::Range;

use super::finder::Trust::{Doubtful, Firm, Unsure};
use super::finder::{Finder, pointers, root};
use crate::graph::inventory::Inventory;
use crate::process::Memory;
use crate::trace::Node;
use crate::trace::RootKind::{Mapping, Untracked};

impl<'a> Finder<'a> {
    /// Heap memory that is no node, and the words that the kernel keeps for the program.
    pub fn scan_untracked(&mut self, inventory: &Inventory) {
        let (draft, unrecorded, kernel) = (self.draft, self.unrecorded, &self.draft.copy.kernel);
        let named = |name| root(Untracked, name, None, 0);
        let within = |ranges: &'a [Range<u64>]| {
            ranges.iter().flat_map(|range| pointers(draft, range.clone())).map(|(_, edge)| edge)
        };
        let (name, trust) = match inventory.is_sampled() {
            true => ("blocks that were not sampled", Firm),
            // They are mostly being allocated or freed, and have what they last held.
            false => ("blocks that the recording did not see", Doubtful),
        };
        self.add(named(name), trust, within(&unrecorded.blocks));
        let slack = draft.edges(unrecorded.slack_words.iter().copied());
        self.add(named("room beyond a block's requested size"), Doubtful, slack);
        let moving = draft.edges(inventory.reallocating.iter().map(|node| node.address));
        self.add(named("a call of realloc"), Doubtful, moving);
        self.add(named("memory from sbrk"), Doubtful, within(&unrecorded.foreign));
        let is_dropped = |node: &&Node| {
            let first = draft.copy.memory.word(node.address);
            first.is_some_and(|word| draft.copy.heaps.is_dropped_object(word))
        };
        let dropped = draft.graph.nodes.iter().filter(|node| node.size == 8).filter(is_dropped);
        self.add(
            named("the allocator itself"),
            Doubtful,
            draft.edges(dropped.map(|it| it.address)),
        );
        for (name, words) in [
            ("an epoll set", &kernel.of_epoll_sets),
            ("a POSIX timer", &kernel.of_timers),
            ("an io_uring", &kernel.of_rings),
        ] {
            self.add(named(name), Doubtful, draft.edges(words.iter().copied()));
        }
    }

    /// The memory that may be an allocator's and free.
    pub fn scan_unsure(&mut self) {
        for range in self.unrecorded.layout.unsure.iter() {
            self.add_range(Untracked, "the allocator's memory", None, Unsure, range.clone());
        }
    }

    /// All memory that no other root has taken.
    pub fn scan_mappings(&mut self) {
        for mapping in &self.draft.copy.mappings {
            if let Some(others) = &self.unrecorded.layout.only_others
                && (mapping.is_anonymous() || mapping.name == "[heap]")
            {
                for part in others.outside(mapping.range.clone()) {
                    let name = "the allocator's memory, or a mapping";
                    self.add_range(Untracked, name, None, Unsure, part);
                }
            }
            let (kind, trust, name) = match &*mapping.name {
                "[heap]" => (Untracked, Doubtful, "memory from sbrk"),
                "" => (Mapping, Firm, "anonymous mapping"),
                name => (Mapping, Firm, name),
            };
            self.add_range(kind, name, None, trust, mapping.range.clone());
        }
    }
}
