//! Lists the program's blocks, and judges whether that list can be trusted.

use std::cell::Cell;
use std::ops::Range;

use super::blocks::Walker;
use super::caches::{Caches, has_stacks};
use super::calls::Calls;
use super::extents::{ADDRESS, Extents};
use super::metadata::Metadata;
use super::words::set_words;
use crate::allocators::allocator::{Heap, RecordedBlocks, State, StoppedProcess, Visit, Walk};
use crate::allocators::host::Host;
use crate::process::ThreadLocals;
use crate::process::maps::Mapping;
use crate::symbols::SymbolKind;
use crate::trace::Node;

/// jemalloc's only thread-local variable.
pub const THREAD_DATA: &str = "tsd_tls";
/// How many records or bins one unfinished call may leave at odds with the rest.
const MISFITS_PER_CALL: usize = 4;

/// One copy of jemalloc in one process.
pub struct JemallocHeap {
    metadata: Metadata,
    /// The thread-local variables of its module, in each thread.
    locals: Vec<Range<u64>>,
    /// The variables that are known to be jemalloc's, global and thread-local.
    variables: Vec<Range<u64>>,
    /// The walk finds this out.
    rounds_to_pages: Cell<bool>,
}

impl JemallocHeap {
    pub fn find(process: &StoppedProcess, host: &Host) -> Option<Self> {
        let metadata = Metadata::find(process.memory, process.mappings, host)?;
        let all = ThreadLocals::new(process.memory, process.modules);
        let blocks = process.threads.iter().flat_map(|thread| all.of(thread));
        let locals =
            Vec::from_iter(blocks.filter(|it| it.0.range == host.module.range).map(|it| it.1));
        let variables = if host.module.name().starts_with("libjemalloc") {
            host.module.data().chain(locals.iter().cloned()).collect()
        } else {
            let symbol = host.symbol(SymbolKind::ThreadLocal, THREAD_DATA);
            let own = locals.iter().filter_map(|block| {
                let symbol = symbol.as_ref().filter(|it| it.end <= block.end - block.start)?;
                Some(block.start + symbol.start.min(symbol.end)..block.start + symbol.end)
            });
            own.chain([metadata.classes.table.clone()]).collect()
        };
        Some(Self { metadata, locals, variables, rounds_to_pages: Cell::new(false) })
    }

    /// The words with jemalloc's pointers to blocks that may be its own or free, though they seem to
    /// be the program's. Unless these count, such a block would pass for a leak.
    fn doubtful_words(&self, walker: &Walker) -> Vec<u64> {
        let Walker { memory, extents, caches, calls, nodes, .. } = *walker;
        let is_older = |pointer: u64| {
            extents.at(pointer).is_some()
                && caches.blocks.binary_search(&pointer).is_err()
                && Node::containing(nodes, pointer).is_none()
        };
        // The records of its profiler. Round numbers are sizes, or keys of the tree.
        let variables = self.variables.iter().flat_map(|range| set_words(memory, range.clone()));
        let variables = variables.filter(|&(at, word)| {
            word % (1 << 20) != 0 && caches.stacks_fields.binary_search(&at).is_err()
        });
        // A bin is empty until all blocks that fill it have been taken from their slabs.
        let bins = caches.all.values().flat_map(|cache| &cache.bins).filter(|bin| {
            bin.cached.is_empty()
                && (calls.may_use(bin.address, bin.address)
                    || calls.may_use(bin.stack.start + 8, bin.stack.end - 8))
        });
        let filling = bins.flat_map(|bin| memory.words(bin.stack.clone()));
        // A large block that is being made, or the stacks of a thread that a `fork` has left behind.
        let large = extents.used.iter().filter(|it| {
            !it.is_slab
                && (calls.may_use(it.record, it.record) || has_stacks(memory, extents, it.start))
        });
        let words = variables.chain(filling).chain(large.map(|it| (it.record + ADDRESS, it.start)));
        words.filter(|it| is_older(it.1)).map(|it| it.0).collect()
    }
}

impl Heap for JemallocHeap {
    fn needs(&self, _: &Mapping, address: u64, bytes: &[u8]) -> bool {
        let blocks = &self.metadata.bases.blocks;
        let block = blocks.get(blocks.partition_point(|it| it.end <= address));
        block.is_some_and(|it| it.start < address + bytes.len() as u64)
    }

    fn walk(&self, process: &StoppedProcess, recorded: &RecordedBlocks, visit: Visit) -> Walk {
        let (memory, nodes) = (process.memory, recorded.nodes);
        let (extents, calls) = (&Extents::read(memory, &self.metadata), &Calls::of(process));
        let caches = &Caches::find(process, &self.metadata, extents, &self.locals);
        self.rounds_to_pages.set(extents.rounds_to_pages);
        let (bitmap, misfits, matched) = (Vec::new(), 0, 0);
        let mut walker = Walker { memory, extents, caches, calls, nodes, bitmap, misfits, matched };
        extents.used.iter().for_each(|extent| walker.visit(extent, visit));
        if recorded.wants_older {
            self.doubtful_words(&walker)
                .into_iter()
                .for_each(|at| visit(at..at + 8, State::Unreadable));
        }

        let recorded_count =
            extents.ranges.iter().map(|range| Node::starting_in(nodes, range).len()).sum();
        let strays = usize::saturating_sub(recorded_count, walker.matched);
        let unfinished = MISFITS_PER_CALL * calls.count;
        let flaws = [
            (extents.misfits + walker.misfits > unfinished, "the record of an extent is damaged"),
            (caches.are_unknown, "a thread's cache is not of a known shape"),
            (caches.misfits > unfinished, "a thread's cache is damaged"),
            // `realloc` may have freed its block.
            (strays > calls.count, "it does not have all the blocks that were recorded"),
            (extents.uses_hpa, "it does not show the free pages of its huge page allocator"),
        ];
        Walk {
            ranges: [&extents.ranges[..], &self.metadata.bases.blocks, &self.variables].concat(),
            recorded_count,
            flaw: flaws.into_iter().find(|it| it.0).map(|it| it.1),
        }
    }

    fn usable_size(&self, requested: u64) -> u64 {
        let (size, page) =
            (self.metadata.classes.round(requested), self.metadata.rtree.page_size());
        let in_pages = requested.checked_next_multiple_of(page).filter(|_| requested > 4 * page);
        in_pages.filter(|_| self.rounds_to_pages.get()).unwrap_or(size)
    }

    fn header_size(&self) -> u64 {
        0
    }
}
