//! Lists the blocks in use, and judges whether that list can be trusted.

use itertools::Itertools;
use nix::libc;

use super::arenas::Arenas;
use super::caches::{cached_chunks, may_be_unknown_cache};
use super::chunk::{HEADER, SMALLEST_CHUNK, may_hold_chunks};
use super::heaps::Walker;
use super::mapped::{has_mapped_header, is_mapped, mapped_chunks};
use crate::allocators::allocator::{Heap, RecordedBlocks, State, StoppedProcess, Visit, Walk};
use crate::process::maps::Mapping;
use crate::process::{Role, ThreadLocals};
use crate::trace::Node;

impl Heap for Arenas {
    fn needs(&self, mapping: &Mapping, address: u64, bytes: &[u8]) -> bool {
        let heap = self.heaps.get(self.heaps.partition_point(|heap| heap.range.end <= address));
        heap.is_some_and(|heap| heap.range.start < address + bytes.len() as u64)
            || (!self.scattered.is_empty() && may_hold_chunks(mapping))
            || has_mapped_header(bytes)
    }

    fn walk(&self, process: &StoppedProcess, recorded: &RecordedBlocks, visit: Visit) -> Walk {
        let &RecordedBlocks { nodes, are_all, wants_older, expects_heap } = recorded;
        let (mut walker, locals) = (Walker::new(self, process), libc_thread_locals(self, process));
        walker.cached = cached_chunks(&walker, &self.fast_bins, &locals);
        // Each call may have left one chunk and one total unfinished.
        let calls = calls_in_progress(process);
        let is_taken =
            |address| walker.holds(address) || Node::containing(nodes, address).is_some();
        let is_found = !self.main.is_empty() || self.is_without_variables;
        let (mapped, mapped_add_up) = match wants_older && is_found {
            true => mapped_chunks(self, process, is_taken, calls),
            false => (Vec::new(), true),
        };
        let next_block = |address: u64| {
            nodes.get(nodes.partition_point(|node| node.address < address)).map(|node| node.address)
        };
        let (mut unreadable, mut has_unknown_cache) = (0, false);
        for chunk in walker.chunks(next_block).chain(mapped).filter(|it| it.state != State::Free) {
            let block = chunk.block();
            unreadable += u64::from(chunk.state == State::Unreadable);
            has_unknown_cache |= are_all
                && may_be_unknown_cache(&chunk, &locals)
                && next_block(block.start) != Some(block.start);
            visit(block, chunk.state);
        }
        let flaws = [
            (!walker.has_all_heaps, "some of the memory that malloc counts was not found"),
            (self.has_wrong_total && calls == 0, "it is not as large as malloc says"),
            (unreadable > calls, "the header of a chunk is damaged"),
            // The walk gets past an unfinished chunk only to the next recorded block.
            (unreadable > 0 && wants_older, "a thread was stopped while it changed the heap"),
            (!mapped_add_up, "its large blocks are not as many or as large as malloc says"),
            (has_unknown_cache, "a thread's cache is not of a known shape"),
        ];
        let is_own = |it: &&Node| walker.holds(it.address) || is_mapped(process.memory, it.address);
        let heaps = walker.heaps.iter().map(|it| it.range.clone());
        Walk {
            ranges: heaps.chain(self.main.clone()).collect(),
            recorded_count: nodes.iter().filter(is_own).count(),
            flaw: match self.main.is_empty() {
                true if is_found => Some("the C library's variables are missing"),
                true => expects_heap.then_some("its arenas are not of a known shape"),
                false => flaws.into_iter().find(|it| it.0).map(|it| it.1),
            },
        }
    }

    fn usable_size(&self, requested: u64) -> u64 {
        (requested.saturating_add(8 + 15) & !15).max(SMALLEST_CHUNK) - 8
    }

    fn header_size(&self) -> u64 {
        HEADER
    }
}

/// The words in libc's thread-local variables, sorted. Among them is each thread's cache.
fn libc_thread_locals(arenas: &Arenas, process: &StoppedProcess) -> Vec<u64> {
    let locals = ThreadLocals::new(process.memory, process.modules);
    let blocks = process.threads.iter().flat_map(|thread| locals.of(thread));
    let of_libc = blocks.filter(|(module, _)| module.has_c_library());
    let words = of_libc.flat_map(|(module, block)| {
        let place = |offset: u64| block.start.saturating_add(offset).min(block.end);
        // The program's own variables there may point to a block that looks like an empty cache.
        let own = arenas.cache_pointer.as_ref().map_or(0..0, |it| place(it.start)..place(it.end));
        process.memory.words(if module.is_static { own } else { block })
    });
    words.map(|(_, word)| word).sorted().collect()
}

/// How many threads are at work in libc, and so perhaps in `malloc`.
fn calls_in_progress(process: &StoppedProcess) -> u64 {
    let working = process.threads.iter().map(|thread| &thread.registers).filter(|registers| {
        let call = registers.system_call;
        process.modules.role_at(registers.instruction_pointer) == Some(Role::CLibrary)
            && call.is_none_or(|it| !it.was_asleep() && it.number != libc::SYS_exit_group)
    });
    working.count() as u64
}
