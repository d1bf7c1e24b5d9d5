//! The process in which one module's mimalloc is looked for, and that module's variables.

use std::ops::Range;

use crate::allocators::host::Host;
use crate::process::maps::{Mapping, mapping_at};
use crate::process::page_map::pieces;
use crate::process::{Memory, page_size};

/// Pages are made of these.
pub const SLICE: u64 = 64 << 10;
/// All that mimalloc maps is aligned to this, at least.
pub const OS_PAGE: u64 = 4096;

/// How much of the variables is read with one call.
const BATCH: u64 = 256 << 10;
const MOST_VARIABLES: usize = 1 << 16;

pub struct Search<'a> {
    pub memory: &'a dyn Memory,
    /// In the order of their addresses.
    pub mappings: &'a [Mapping],
    pub host: &'a Host<'a>,
    /// Otherwise only mimalloc's memory is asked for, which is quicker.
    pub wants_pages: bool,
    pub go_on: &'a dyn Fn() -> bool,
}

pub struct Variable {
    pub address: u64,
    pub value: u64,
}

impl Search<'_> {
    /// The mappings in which mimalloc may have blocks.
    pub fn heap_mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.iter().filter(|it| it.writable && it.may_hold_pointers())
    }

    /// The range of this start and length, if both of its ends are mapped.
    pub fn mapped(&self, start: u64, length: u64) -> Option<Range<u64>> {
        let last = start.checked_add(length.checked_sub(1)?)?;
        mapping_at(self.mappings, start).and(mapping_at(self.mappings, last))?;
        Some(start..last + 1)
    }

    /// Those of `addresses` that start a page which may have been written to.
    pub fn touched_pages(&self, addresses: impl Iterator<Item = u64>) -> Vec<u64> {
        let starts = addresses.filter(|it| it.is_multiple_of(page_size()));
        let pages = starts.filter_map(|it| self.mapped(it, page_size())).collect();
        self.memory.touched(pages).into_iter().map(|it| it.start).collect()
    }

    /// The words among the host's variables that point to the start of a page outside any file, or
    /// are otherwise `wanted`.
    pub fn variables(&self, wanted: impl Fn(u64) -> bool) -> Vec<Variable> {
        let page = page_size();
        let segments = self.host.module.data().filter_map(|data| {
            let start = data.start - data.start % page;
            self.mapped(start, data.end.checked_next_multiple_of(page)?.checked_sub(start)?)
        });
        let is_page = |word: u64| {
            word.is_multiple_of(OS_PAGE)
                && mapping_at(self.mappings, word)
                    .is_some_and(|it| it.inode == 0 || it.name.starts_with("/anon_hugepage"))
        };
        let batches =
            self.memory.touched(segments.collect()).into_iter().flat_map(|it| pieces(it, BATCH));
        let words = batches.take_while(|_| (self.go_on)()).flat_map(|batch| {
            let words = self.memory.array(batch.start, (batch.end - batch.start) as usize / 8);
            batch.step_by(8).zip(words.unwrap_or_default())
        });
        let found = words.filter(|&(_, word)| word != 0 && (is_page(word) || wanted(word)));
        found.take(MOST_VARIABLES).map(|(address, value)| Variable { address, value }).collect()
    }

    /// The word at `offset` in the structure at `address`.
    pub fn field(&self, address: u64, offset: u64) -> Option<u64> {
        self.memory.word(address.checked_add(offset)?)
    }
}
