//! Finds each module's thread-local variables in a thread, through the loader's tables.

use std::ops::Range;

use object::elf::DT_DEBUG;

use super::{LoadedModule, arch};
use crate::graph::copy::{ProcessCopy, Thread};

const MOST_MODULES: usize = 1 << 14;

pub struct ThreadLocals<'a> {
    copy: &'a ProcessCopy,
    /// The loader numbers them from 1 as it loads them.
    modules: Vec<&'a LoadedModule>,
}

impl<'a> ThreadLocals<'a> {
    pub fn new(copy: &'a ProcessCopy) -> Self {
        let modules = link_maps(copy).filter_map(|(_, module)| module);
        Self { copy, modules: modules.filter(|module| module.tls_size > 0).collect() }
    }

    /// The blocks that `thread` has so far.
    pub fn of(&self, thread: &Thread) -> Vec<(&'a LoadedModule, Range<u64>)> {
        let word = |address: u64| self.copy.memory.word(address);
        let table = word(arch::tls_table_slot(thread.registers.thread_pointer())).unwrap_or(0);
        let length = word(table.wrapping_sub(16)).unwrap_or(0);
        let blocks = (1..=length).zip(&self.modules).filter_map(|(number, &module)| {
            let start = word(table.checked_add(16 * number)?).filter(|&start| start != 0)?;
            Some((module, start..start.checked_add(module.tls_size)?))
        });
        blocks.collect()
    }
}

/// The address of the loader's record of each module, in the order in which it has loaded them.
pub fn link_maps(copy: &ProcessCopy) -> impl Iterator<Item = (u64, Option<&LoadedModule>)> {
    let field = |base: u64, offset: u64| copy.memory.word(base.checked_add(offset)?);
    let debug = copy.modules.iter().find_map(|module| {
        let mut entries = module.dynamic.clone()?.step_by(16).take(256);
        field(entries.find(|&entry| field(entry, 0) == Some(DT_DEBUG.0 as u64))?, 8)
            .filter(|&it| it != 0)
    });
    // These are the public fields of `struct r_debug` and `struct link_map`.
    let links =
        std::iter::successors(debug.and_then(|it| field(it, 8)), move |&link| field(link, 24));
    (links.take(MOST_MODULES).filter(|&link| link != 0))
        .map(move |link| (link, field(link, 16).and_then(|dynamic| copy.module_at(dynamic))))
}
