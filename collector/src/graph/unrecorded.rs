//! Compares the blocks that the recording knows with those that the allocators have given out.

use std::ops::Range;

use super::copy::ProcessCopy;
use super::inventory::Inventory;
use super::symbols::SymbolCache;
use crate::allocators::{HeapLayout, RecordedBlocks, State};
use crate::process::Role;
use crate::trace::Node;

/// What the allocators' memory holds besides the nodes. Any of it may point to them.
#[derive(Default)]
pub struct Unrecorded {
    pub layout: HeapLayout,
    /// Blocks that are no nodes, and stretches that could not be told apart.
    pub blocks: Vec<Range<u64>>,
    /// What the program has taken with `sbrk`, within a heap.
    pub foreign: Vec<Range<u64>>,
    /// What blocks hold beyond their requested size, if the program may have used that room.
    pub slack_words: Vec<u64>,
}

impl Unrecorded {
    /// Adds the blocks that are older than the recording to `nodes`, which are and stay sorted.
    pub fn find(
        copy: &ProcessCopy,
        nodes: &mut Vec<Node>,
        inventory: &Inventory,
        symbols: &mut SymbolCache,
    ) -> Self {
        let origin = inventory.older.filter(|_| !inventory.is_sampled());
        let recorded = RecordedBlocks {
            nodes,
            are_all: inventory.older.is_none() && !inventory.is_sampled() && !inventory.lost_events,
            wants_older: origin.is_some(),
            // Attaching calls `malloc`.
            expects_heap: !nodes.is_empty() || (origin.is_some() && !inventory.forked),
        };
        let mut programs = copy.modules.iter().filter(|module| module.role == Role::Program);
        let uses_slack = programs.any(|module| symbols.of(module).links_with("malloc_usable_size"));
        let (mut found, mut older, mut next) = (Self::default(), Vec::new(), 0);
        let mut visit = |block: Range<u64>, state| {
            // Most often it is the node after the last one.
            if nodes.get(next).is_none_or(|node| node.address != block.start) {
                next = nodes.partition_point(|node| node.address < block.start);
            }
            let inside = nodes.get(next).filter(|node| node.address < block.end);
            next += 1;
            match (state, inside) {
                (State::Foreign, _) => found.foreign.push(block),
                (State::Unreadable, _) => found.blocks.push(block),
                (_, Some(node)) if node.address == block.start => {
                    if uses_slack {
                        let words = copy.memory.words(node.range().end & !7..block.end);
                        let is_pointer = |&word: &u64| Node::containing(nodes, word).is_some();
                        found.slack_words.extend(words.map(|it| it.1).filter(is_pointer));
                    }
                }
                (_, None) if origin.is_some() => older.push((block, state)),
                // It is scanned with its mapping.
                (State::Mapped, _) => {}
                _ => found.blocks.push(block),
            }
        };
        let exports = |module: &_, name| symbols.of(module).exports(name);
        found.layout = copy.heaps.walk(&copy.as_process(), &recorded, exports, &mut visit);
        // With most older blocks out of sight, the few that were found would mislead.
        if let Some(origin) = origin.filter(|_| found.layout.opaque_module.is_none()) {
            let node =
                |address, end| Node { address, size: end - address, origin, ..Node::default() };
            nodes.extend(older.into_iter().map(|(block, _)| node(block.start, block.end)));
            nodes.sort_unstable_by_key(|node| node.address);
        } else {
            let in_heaps = older.into_iter().filter(|(_, state)| *state != State::Mapped);
            found.blocks.extend(in_heaps.map(|(block, _)| block));
        }
        found
    }
}
