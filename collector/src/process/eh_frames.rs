//! The unwind tables of modules that were linked without an index, as by `musl-gcc` or `gcc -static`.

use std::cell::RefCell;

use hashbrown::HashMap;
use heaptrace_shared::eh_frame::{self, Entry};
use itertools::Itertools;
use object::elf;
use parking_lot::Mutex;

use super::elf::{ElfImage, Segment};
use super::memory::Memory;

/// Each module's entries in the order of their functions, by its bias.
#[derive(Default)]
pub struct UnwindIndexes(Mutex<HashMap<u64, Vec<Entry>>>);

impl UnwindIndexes {
    /// The address of the entry in `.eh_frame` of the last function that starts at or before `code`.
    pub fn entry(&self, memory: &dyn Memory, module: &ElfImage, code: u64) -> Option<u64> {
        let mut indexes = self.0.lock();
        let index = indexes.entry(module.bias).or_insert_with(|| {
            let constant = module.segments.iter().rev().filter(|it| !it.flags.contains(elf::PF_W));
            constant.map(|it| entries(memory, it)).find(|it| !it.is_empty()).unwrap_or_default()
        });
        Some(index[..index.partition_point(|it| it.function <= code)].last()?.address)
    }
}

fn entries(memory: &dyn Memory, segment: &Segment) -> Vec<Entry> {
    const PIECE: u64 = 64 << 10;
    let (range, pieces) = (&segment.range, RefCell::new(HashMap::<u64, Vec<u32>>::new()));
    let word = |address: u64| {
        let start = (address / PIECE * PIECE).max(range.start / 4 * 4);
        let count = (range.end - start).min(PIECE) as usize / 4;
        let read = || memory.array(start, count).unwrap_or_default();
        pieces
            .borrow_mut()
            .entry(start)
            .or_insert_with(read)
            .get((address - start) as usize / 4)
            .copied()
    };
    eh_frame::entries(range.clone(), word).sorted_unstable().collect()
}
