//! Compares the blocks that the recording knows with those that the allocators have given out.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use super::copy::ProcessCopy;
use super::inventory::{Inventory, merge};
use super::symbols::SymbolCache;
use crate::allocators::{HeapLayout, History, Lookups, RecordedBlocks, State};
use crate::symbols::SymbolKind;
use crate::system::spill;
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
        let answer = OnceCell::new();
        let history = History {
            saw_every_call: &|| *answer.get_or_init(|| inventory.saw_every_call.recv() == Ok(true)),
            is_attached: inventory.is_attached,
            reallocating: &inventory.reallocating,
            once_used: &inventory.once_used,
        };
        let links_with = |module: &_, name| symbols.of(module).links_with(name);
        let uses_slack = copy.heaps.may_use_slack(&copy.modules, links_with);
        let slack = |node: &Node, end: u64| {
            let words = copy.memory.words(node.range().end & !7..end).map(|it| it.1);
            words.filter(|&word| Node::containing(nodes, word).is_some())
        };
        let (mut found, mut next) = (Self::default(), 0);
        // Blocks with mappings of their own come out of order, and the others rarely do.
        let (mut older, mut older_mapped) = (Vec::new(), Vec::new());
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
                // Another allocator may take its memory from this one, or align a block within it.
                (_, Some(node))
                    if node.address == block.start
                        || (recorded.are_all && (history.saw_every_call)()) =>
                {
                    if uses_slack {
                        found.slack_words.extend(slack(node, block.end));
                    }
                }
                // The graph is about to be given up.
                (_, None) if origin.is_some() && spill::is_out_of_room() => {}
                (_, None) if origin.is_some() => {
                    let (address, size) = (block.start, block.end - block.start);
                    let origin = origin.unwrap_or_default();
                    let list = if state == State::Mapped { &mut older_mapped } else { &mut older };
                    list.push(Node { address, size, origin, ..Node::default() });
                }
                // It is scanned with its mapping.
                (State::Mapped, _) => {}
                _ => found.blocks.push(block),
            }
        };
        let symbols = RefCell::new(symbols);
        let lookups = Lookups {
            exports: &mut |module, name| symbols.borrow_mut().of(module).exports(name),
            variable_at: &mut |module, address| {
                let kind = SymbolKind::Variable;
                Some(symbols.borrow_mut().symbol(module, kind, module.bias, address)?.1)
            },
        };
        found.layout =
            copy.heaps.walk(&copy.as_process(), &recorded, &history, lookups, &mut visit);
        let unwalked = &found.layout.unwalked;
        // A walk that has failed there may have taken free blocks for used ones.
        found.blocks.retain(|block| !unwalked.holds(block.start));
        if uses_slack && !unwalked.is_empty() {
            let nexts = nodes.iter().skip(1).map(|it| it.address).chain([u64::MAX]);
            for (node, next) in nodes.iter().zip(nexts).filter(|it| unwalked.holds(it.0.address)) {
                let end = node.address.saturating_add(largest_size_class(node.size));
                found.slack_words.extend(slack(node, end.min(next)));
            }
        }
        // With most older blocks out of sight, the few that were found would mislead.
        if found.layout.lacks_older_blocks {
            found.blocks.extend(older.iter().map(Node::range));
        } else {
            for mut more in [older, older_mapped] {
                more.sort_unstable_by_key(|node| node.address);
                if more.len() > nodes.len() {
                    std::mem::swap(nodes, &mut more);
                }
                merge(nodes, &more);
            }
        }
        found
    }
}

/// How far an allocator may have rounded this size up. They have at least four size classes to each
/// power of two.
fn largest_size_class(size: u64) -> u64 {
    size.next_multiple_of((size.next_power_of_two() / 8).max(16))
}
