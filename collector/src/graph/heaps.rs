//! Compares the blocks that the recording knows with those that the allocator has given out.

use std::ops::Range;

use super::Inventory;
use super::copy::ProcessCopy;
use super::names::Names;
use crate::allocators::glibc::{self, Malloc, State};
use crate::process::{Role, ThreadLocals};
use crate::trace::{BlindSpot, Node};

/// What the allocator's memory holds besides the nodes.
#[derive(Default)]
pub struct Heaps {
    /// glibc's heaps and its main arena. What they hold counts only if it is a node or untracked.
    pub ranges: Vec<Range<u64>>,
    /// Blocks that are no nodes, and stretches that could not be told apart.
    pub untracked: Vec<Range<u64>>,
    /// What the program has taken with `sbrk`, within `ranges`.
    pub foreign: Vec<Range<u64>>,
    /// What blocks hold beyond their requested size, if the program may have used that room.
    pub slack_words: Vec<u64>,
    /// The first address of the module whose `malloc` is used, if that is not glibc's.
    pub other_allocator: Option<u64>,
    pub blind_spots: Vec<BlindSpot>,
}

/// What a walk has met that makes no sense.
#[derive(Default)]
struct Walk {
    /// Each may have left one chunk and one total unfinished.
    calls: u64,
    unreadable: u64,
    mapped_add_up: bool,
    has_unknown_cache: bool,
}

impl Walk {
    /// Why it can't be trusted. It gets past an unfinished chunk only to the next block that the
    /// recording knows, which will not do if it `finds_blocks` itself.
    fn flaw(&self, malloc: &Malloc, finds_blocks: bool) -> Option<&'static str> {
        let flaws = [
            (!malloc.has_all_heaps, "some of the memory that malloc counts was not found"),
            (!malloc.adds_up && self.calls == 0, "it is not as large as malloc says"),
            (self.unreadable > self.calls, "the header of a chunk is damaged"),
            (self.unreadable > 0 && finds_blocks, "a thread was stopped while it changed the heap"),
            (!self.mapped_add_up, "its large blocks are not as many or as large as malloc says"),
            (self.has_unknown_cache, "a thread's cache is not of a known shape"),
        ];
        flaws.into_iter().find(|it| it.0).map(|it| it.1)
    }
}

impl Heaps {
    /// Adds the blocks that are older than the recording to the inventory's nodes, which are sorted.
    pub fn survey(copy: &ProcessCopy, inventory: &mut Inventory, names: &mut Names) -> Self {
        let (mut heaps, nodes, locals) = (Self::default(), &inventory.nodes, libcs_locals(copy));
        let malloc = Malloc::new(copy, &locals);
        heaps.find_other_allocator(copy, &malloc, nodes, names);
        let older =
            inventory.older.filter(|_| !inventory.is_sampled() && heaps.other_allocator.is_none());
        let knows_all =
            inventory.older.is_none() && !inventory.is_sampled() && !inventory.lost_events;
        let mut walk =
            Walk { calls: calls_in_progress(copy), mapped_add_up: true, ..Walk::default() };

        let first_from = |address: u64| nodes.partition_point(|node| node.address < address);
        let next_block = |address: u64| nodes.get(first_from(address)).map(|node| node.address);
        let (mut mapped, mut old_nodes) = (Vec::new(), Vec::new());
        if older.is_some() && !copy.arenas.main.is_empty() {
            let is_taken = |address| malloc.holds(address) || lies_in_a_node(nodes, address);
            (mapped, walk.mapped_add_up) = glibc::mapped_chunks(copy, is_taken, walk.calls);
        }
        let mut programs = copy.modules.iter().filter(|module| module.role == Role::Program);
        let uses_slack = programs.any(|module| names.of(module).links_with("malloc_usable_size"));
        let mut next = 0;
        for chunk in malloc.chunks(next_block).chain(mapped).filter(|it| it.state != State::Free) {
            let block = chunk.block();
            // Most often it is the node after the last one.
            if nodes.get(next).is_none_or(|node| node.address != block.start) {
                next = first_from(block.start);
            }
            let inside = nodes.get(next).filter(|node| node.address < block.end);
            next += 1;
            match (chunk.state, inside, older) {
                (State::Foreign, ..) => heaps.foreign.push(block),
                (State::Unreadable, ..) => {
                    walk.unreadable += 1;
                    heaps.untracked.push(block);
                }
                (_, Some(node), _) if node.address == block.start => {
                    if uses_slack {
                        let words = copy.memory.words((node.address + node.size) & !7..block.end);
                        heaps.slack_words.extend(
                            words.map(|it| it.1).filter(|&word| lies_in_a_node(nodes, word)),
                        );
                    }
                }
                (_, None, Some(origin)) => {
                    let (address, size) = (block.start, block.end - block.start);
                    old_nodes.push(Node { address, size, origin, ..Node::default() });
                }
                (State::Mapped, ..) => {}
                _ => {
                    walk.has_unknown_cache |= knows_all
                        && chunk.may_be_unknown_cache()
                        && locals.binary_search(&block.start).is_ok();
                    heaps.untracked.push(block);
                }
            }
        }
        heaps.ranges.extend(malloc.heaps.iter().map(|heap| heap.range.clone()));
        heaps.ranges.extend(copy.arenas.main.iter().cloned());
        // Attaching calls `malloc`.
        let was_called = !nodes.is_empty() || (older.is_some() && !inventory.forked);
        let flaw = match copy.arenas.main.is_empty() {
            true => was_called.then_some("its arenas are not of a known shape"),
            false => walk.flaw(&malloc, older.is_some()),
        };
        if let Some(flaw) = flaw.filter(|_| heaps.other_allocator.is_none()) {
            let text = format!(
                "glibc's heap could not be walked, as {flaw}: blocks that the recording did not see \
                 may be missing, and free memory can't be told from used"
            );
            heaps.blind_spots.push(BlindSpot { text, hides_pointers: true });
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
        malloc: &Malloc,
        nodes: &[Node],
        names: &mut Names,
    ) {
        let is_glibcs = |node: &Node| {
            malloc.holds(node.address) || glibc::is_mapped(&copy.memory, node.address)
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

pub fn node_containing(nodes: &[Node], address: u64) -> Option<&Node> {
    let before = &nodes[..nodes.partition_point(|node| node.address <= address)];
    before.last().filter(|node| address - node.address < node.size.max(1))
}

pub fn lies_in_a_node(nodes: &[Node], address: u64) -> bool {
    node_containing(nodes, address).is_some()
}

/// The words in libc's thread-local variables, sorted.
fn libcs_locals(copy: &ProcessCopy) -> Vec<u64> {
    let locals = ThreadLocals::new(&copy.memory, &copy.modules);
    let blocks = copy.threads.iter().flat_map(|thread| locals.of(thread));
    let of_libc = blocks.filter(|(module, _)| module.role == Role::CLibrary);
    let mut words: Vec<u64> =
        of_libc.flat_map(|(_, block)| copy.memory.words(block)).map(|(_, word)| word).collect();
    words.sort_unstable();
    words
}

/// How many threads are at work in libc, and so perhaps in `malloc`.
fn calls_in_progress(copy: &ProcessCopy) -> u64 {
    let working = copy.threads.iter().map(|thread| &thread.registers).filter(|registers| {
        let module = copy.module_at(registers.instruction_pointer());
        let call = registers.system_call();
        module.is_some_and(|it| it.role == Role::CLibrary)
            && call.is_none_or(|it| !it.was_asleep() && it.number != libc::SYS_exit_group)
    });
    working.count() as u64
}
