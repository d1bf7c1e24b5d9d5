//! Compares the blocks that the recording knows with those that the allocator has given out.

use std::ops::Range;

use super::Inventory;
use super::names::Names;
use crate::collect::inspect::glibc::{self, Chunk, Malloc, State};
use crate::collect::inspect::{ProcessCopy, Role, ThreadLocals};
use crate::trace::{BlindSpot, Node};

/// What the allocator's memory holds besides the nodes.
#[derive(Default)]
pub struct Heaps {
    /// glibc's heaps and its main arena. What they hold counts only if it is a node or untracked.
    pub ranges: Vec<Range<u64>>,
    /// Blocks that are no nodes, and stretches that could not be told apart.
    pub untracked: Vec<Range<u64>>,
    /// What blocks hold beyond their requested size, if the program may have used that room.
    pub slack_words: Vec<u64>,
    /// The first address of the module whose `malloc` is used, if that is not glibc's.
    pub other_allocator: Option<u64>,
    pub blind_spots: Vec<BlindSpot>,
}

impl Heaps {
    /// Adds the blocks that are older than the recording to the inventory's nodes, which are sorted.
    pub fn survey(copy: &ProcessCopy, inventory: &mut Inventory, names: &mut Names) -> Self {
        let (mut heaps, malloc, nodes) = (Self::default(), Malloc::find(copy), &inventory.nodes);
        heaps.find_other_allocator(copy, malloc.as_ref(), nodes, names);
        let older =
            inventory.older.filter(|_| !inventory.sampled && heaps.other_allocator.is_none());
        let mut old_nodes = Vec::new();
        let mut is_whole = malloc.as_ref().map_or(nodes.is_empty(), |malloc| malloc.is_whole);

        let first_from = |address: u64| nodes.partition_point(|node| node.address < address);
        let next_block = |address: u64| nodes.get(first_from(address)).map(|node| node.address);
        let anonymous = copy.mappings.iter().filter(|it| older.is_some() && it.is_anonymous());
        let mapped = (anonymous.flat_map(|mapping| glibc::mapped_chunks(copy, mapping)))
            .filter(|chunk| !malloc.as_ref().is_some_and(|it| it.holds(chunk.range.start)))
            .filter(|chunk| !lies_in_a_node(nodes, chunk.range.start));
        let in_heaps = malloc.iter().flat_map(|malloc| malloc.chunks(next_block));
        let caches = thread_cache_candidates(copy);
        let mut programs = copy.modules.iter().filter(|module| module.role == Role::Program);
        let uses_slack = programs.any(|module| names.of(module).links_with("malloc_usable_size"));
        let mut next = 0;
        for chunk in in_heaps.chain(mapped).filter(|chunk| chunk.state != State::Free) {
            let block = chunk.block();
            // Most often it is the node after the last one.
            if nodes.get(next).is_none_or(|node| node.address != block.start) {
                next = first_from(block.start);
            }
            let inside = nodes.get(next).filter(|node| node.address < block.end);
            next += 1;
            is_whole &= chunk.state != State::Unreadable;
            match (inside, older.filter(|_| chunk.state != State::Unreadable)) {
                (Some(node), _) if node.address == block.start => {
                    if uses_slack {
                        let words = copy.memory.words((node.address + node.size) & !7..block.end);
                        heaps.slack_words.extend(
                            words.map(|it| it.1).filter(|&word| lies_in_a_node(nodes, word)),
                        );
                    }
                }
                (None, Some(_)) if is_thread_cache(&chunk, &caches) => {}
                (None, Some(origin)) => {
                    let (address, size) = (block.start, block.end - block.start);
                    old_nodes.push(Node { address, size, origin, ..Node::default() });
                }
                _ if chunk.state == State::Mapped => {}
                _ => heaps.untracked.push(block),
            }
        }
        if let Some(malloc) = &malloc {
            heaps.ranges.extend(malloc.heaps.iter().map(|heap| heap.range.clone()));
            heaps.ranges.push(malloc.main_arena.clone());
        }
        if !is_whole && heaps.other_allocator.is_none() {
            let text = "a part of glibc's heap could not be walked and was scanned as a root, \
                        which may hide leaks and older blocks";
            heaps.blind_spots.push(BlindSpot { text: text.into(), hides_pointers: false });
        }
        if !old_nodes.is_empty() {
            inventory.nodes.append(&mut old_nodes);
            inventory.nodes.sort_unstable_by_key(|node| node.address);
        }
        heaps
    }

    /// A library that exports `malloc` may only pass calls on, so where the blocks lie decides.
    fn find_other_allocator(
        &mut self,
        copy: &ProcessCopy,
        malloc: Option<&Malloc>,
        nodes: &[Node],
        names: &mut Names,
    ) {
        let is_glibcs = |node: &Node| {
            malloc.is_some_and(|it| it.holds(node.address))
                || glibc::is_mapped(&copy.memory, node.address)
        };
        if !nodes.is_empty() && nodes.iter().all(is_glibcs) {
            return;
        }
        let mut others = copy.modules.iter().filter(|module| module.role == Role::Program);
        if let Some(module) = others.find(|module| names.of(module).exports_malloc()) {
            self.other_allocator = Some(module.range.start);
            let text = format!(
                "malloc comes from {}, whose heap can't be walked: blocks that the recording did \
                 not see are missing, and free memory can't be told from used",
                module.name()
            );
            self.blind_spots.push(BlindSpot { text, hides_pointers: true });
        }
    }
}

pub fn lies_in_a_node(nodes: &[Node], address: u64) -> bool {
    let before = &nodes[..nodes.partition_point(|node| node.address <= address)];
    before.last().is_some_and(|node| address - node.address < node.size.max(1))
}

/// The words in libc's thread-local variables, sorted.
fn thread_cache_candidates(copy: &ProcessCopy) -> Vec<u64> {
    let locals = ThreadLocals::new(copy);
    let blocks = copy.threads.iter().flat_map(|thread| locals.of(thread));
    let of_libc = blocks.filter(|(module, _)| module.role == Role::CLibrary);
    let mut words: Vec<u64> =
        of_libc.flat_map(|(_, block)| copy.memory.words(block)).map(|(_, word)| word).collect();
    words.sort_unstable();
    words
}

/// A walk knows a thread's cache by what is in it, so not an empty one.
fn is_thread_cache(chunk: &Chunk, candidates: &[u64]) -> bool {
    chunk.has_size_of_thread_cache() && candidates.binary_search(&chunk.block().start).is_ok()
}
