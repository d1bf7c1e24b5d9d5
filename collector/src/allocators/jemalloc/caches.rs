//! All tcaches: those of the threads, and the explicit ones that the program has made. Only a build
//! with statistics keeps lists of them, so they are looked for where they lie.

use std::collections::BTreeMap;
use std::ops::Range;

use super::bases::Layout;
use super::cache::Cache;
use super::extents::Extents;
use super::metadata::Metadata;
use super::words::set_words;
use crate::allocators::allocator::StoppedProcess;
use crate::process::{Memory, descriptors};

/// The size of the table of explicit tcaches.
const EXPLICIT_TABLE: u64 = 4094 * 8;
/// jemalloc's variables have about ten pointers to tables.
const MOST_TABLES: usize = 64;
/// The room that the loader adds to the thread-local variables of the first modules.
const SURPLUS: u64 = 4 << 10;
/// In 5.2: how much lies before a thread's tcache, without a byte for each small class.
const BEFORE_CACHE: u64 = 8;
/// From 5.3, the first word of a tcache's stacks.
pub const STACKS_MARK: u64 = 0x7a7a_7a7a_7a7a_7a7a;

#[derive(Default)]
pub struct Caches {
    /// Those that are in use, by their addresses.
    pub all: BTreeMap<u64, Cache>,
    /// Where the blocks start that are free, or jemalloc's own. Sorted.
    pub blocks: Vec<u64>,
    /// The words that point to a tcache's stacks, even if it was destroyed. Sorted.
    pub stacks_fields: Vec<u64>,
    /// How many bins have something that is no block of their class.
    pub misfits: usize,
    /// There are stacks, but no tcache of a known shape.
    pub are_unknown: bool,
}

impl Caches {
    /// `locals` are the thread-local variables of jemalloc's module, in each thread.
    pub fn find(
        process: &StoppedProcess,
        metadata: &Metadata,
        extents: &Extents,
        locals: &[Range<u64>],
    ) -> Self {
        let (memory, mut caches) = (process.memory, Self::default());
        let places = Vec::from_iter(static_locals(process).chain(locals.iter().cloned()));
        let found = places.iter().flat_map(|it| Cache::within(memory, metadata, it.clone()));
        let of_threads = BTreeMap::from_iter(found);
        caches.are_unknown = of_threads.is_empty()
            && places
                .into_iter()
                .flat_map(|it| memory.words(it))
                .any(|(_, word)| extents.at(word).is_some() && has_stacks(memory, extents, word));
        caches.stacks_fields.extend(of_threads.values().filter_map(|it| it.stacks_field));
        caches.stacks_fields.sort_unstable();
        for (address, cache) in of_threads {
            caches.add(memory, extents, address, cache);
            if metadata.bases.layout == Layout::V5_2 {
                // There a thread has another block, with a counter for each arena.
                let before = BEFORE_CACHE + (metadata.small_count() as u64).next_multiple_of(8);
                caches.blocks.extend(memory.word(address.wrapping_sub(before)));
            }
        }
        for &table in metadata.tables.iter().take(MOST_TABLES) {
            let table = table..table.saturating_add(EXPLICIT_TABLE);
            // An unused entry is 1, or points to the next such.
            let entries = set_words(memory, table.clone()).map(|it| it.1);
            for address in entries.filter(|it| *it != 1 && !table.contains(it)) {
                let Some(cache) = Cache::at(memory, metadata, address) else { break };
                caches.add(memory, extents, address, cache);
            }
        }
        caches.blocks.sort_unstable();
        caches
    }

    /// Adds it if it is in use, and belongs to this copy of jemalloc.
    fn add(&mut self, memory: &dyn Memory, extents: &Extents, address: u64, cache: Cache) {
        let own = extents.at(cache.stacks).map(|(_, start)| start);
        let is_ours = cache.has_arena || (own.is_some() && cache.has_blocks());
        if !is_ours || self.all.contains_key(&address) {
            return;
        }
        self.blocks.extend(own);
        for bin in &cache.bins {
            let mut is_misfit = false;
            for (_, block) in
                memory.words(bin.cached.clone()).chain(memory.words(bin.stashed.clone()))
            {
                match extents.at(block) {
                    Some((extent, start))
                        if start == block && usize::from(extent.class) == bin.class =>
                    {
                        self.blocks.push(block);
                    }
                    _ => is_misfit = true,
                }
            }
            self.misfits += usize::from(is_misfit);
        }
        self.all.insert(address, cache);
    }
}

/// Whether the block that starts at `address` has the marks before and after a tcache's stacks.
pub fn has_stacks(memory: &dyn Memory, extents: &Extents, address: u64) -> bool {
    memory.word(address) == Some(STACKS_MARK)
        && extents.at(address).is_some_and(|(extent, start)| {
            let mut words = memory.words(start..start + extent.block_size);
            start == address && words.any(|(_, word)| word == STACKS_MARK + 1)
        })
}

/// The thread-local variables that lie beside each thread pointer, on the side that the processor
/// has. After a `fork`, the threads that are gone still have their tcaches there.
fn static_locals(process: &StoppedProcess) -> impl Iterator<Item = Range<u64>> {
    let sizes = process.modules.iter().map(|module| module.tls_size.saturating_add(64));
    let size = sizes.fold(SURPLUS, u64::saturating_add);
    let ended =
        descriptors(process.memory, process.threads, process.mappings, process.modules).into_iter();
    let ended = ended.filter(|it| it.has_ended).map(|it| it.thread_pointer);
    let pointers = process.threads.iter().map(|it| it.registers.thread_pointer).chain(ended);
    pointers.map(move |at| match cfg!(target_arch = "x86_64") {
        true => at.saturating_sub(size)..at,
        false => at..at.saturating_add(size),
    })
}
