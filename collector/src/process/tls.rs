//! Finds each module's thread-local variables in a thread, through the loader's tables.

use std::ops::Range;

use super::arch;
use super::memory::Memory;
use super::modules::{LoadedModule, Modules};
use super::thread::Thread;

/// A longer table is corrupt.
const MOST_ENTRIES: u64 = 1 << 14;

pub struct ThreadLocals<'a> {
    memory: &'a dyn Memory,
    /// Those with thread-local variables, in the order of their entries in a thread's table.
    modules: Vec<&'a LoadedModule>,
}

impl<'a> ThreadLocals<'a> {
    pub fn new(memory: &'a dyn Memory, modules: &'a Modules) -> Self {
        let modules = modules.link_maps(memory).filter_map(|(_, module)| module);
        Self { memory, modules: modules.filter(|module| module.tls_size > 0).collect() }
    }

    /// The blocks that `thread` has so far.
    pub fn of(&self, thread: &Thread) -> Vec<(&'a LoadedModule, Range<u64>)> {
        let entries = table_entries(self.memory, thread.registers.thread_pointer());
        let blocks = entries.zip(&self.modules).filter_map(|(entry, &module)| {
            let start = self.memory.word(entry).filter(|&start| start != 0)?;
            Some((module, start..start.checked_add(module.tls_size)?))
        });
        blocks.collect()
    }
}

/// The addresses of the entries in a thread's table of thread-local blocks, which glibc calls its
/// DTV. An entry is the address of a module's variables, and then what is to be freed for them.
pub(super) fn table_entries(memory: &dyn Memory, thread_pointer: u64) -> impl Iterator<Item = u64> {
    let table = memory.word(arch::tls_table_slot(thread_pointer)).unwrap_or(0);
    let length = memory.word(table.wrapping_sub(16)).unwrap_or(0).min(MOST_ENTRIES);
    (1..=length).map(move |number| table.wrapping_add(16 * number))
}
