//! musl in another process: the layout of its frames, for which it has no unwind tables, and the
//! tables of modules that `musl-gcc` has linked without an index.

use std::cell::RefCell;
use std::ops::Range;

use hashbrown::HashMap;
#[cfg(target_arch = "x86_64")]
use heaptrace_shared::arch::frames::{Code, Frame};
use heaptrace_shared::eh_frame::{self, Entry};
use heaptrace_shared::musl::{DEBUG_SYMBOL, EXITS};
use itertools::Itertools;
use object::elf;
use parking_lot::Mutex;

use super::elf::{ElfImage, Segment};
use super::memory::Memory;

#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Musl {
    pub image: ElfImage,
    /// Its functions that never return.
    exits: Vec<Range<u64>>,
    /// Each module's entries in the order of their functions, by its bias.
    indexes: Mutex<HashMap<u64, Vec<Entry>>>,
}

impl Musl {
    /// `None` if `image` is any other object.
    pub fn of(image: &ElfImage, memory: &dyn Memory) -> Option<Self> {
        image.symbol(memory, DEBUG_SYMBOL)?;
        let exits = EXITS.iter().filter_map(|name| image.symbol(memory, name)).collect();
        Some(Self { image: image.clone(), exits, indexes: Mutex::default() })
    }

    /// The address of the entry in `.eh_frame` of the last function that starts at or before `code`.
    pub fn unwind_entry(&self, memory: &dyn Memory, module: &ElfImage, code: u64) -> Option<u64> {
        let mut indexes = self.indexes.lock();
        let index = indexes.entry(module.bias).or_insert_with(|| {
            let constant = module.segments.iter().rev().filter(|it| !it.flags.contains(elf::PF_W));
            constant.map(|it| entries(memory, it)).find(|it| !it.is_empty()).unwrap_or_default()
        });
        Some(index[..index.partition_point(|it| it.function <= code)].last()?.address)
    }

    /// The frame that goes on at `address`: after a call, or where it was interrupted.
    #[cfg(target_arch = "x86_64")]
    pub fn frame(&self, memory: &dyn Memory, address: u64, is_after_call: bool) -> Option<Frame> {
        let read = |at: u64| {
            let (room, mut bytes) = (self.image.segment_at(at)?.range.end - at, [0; 16]);
            memory.read(at, &mut bytes[..room.min(16) as usize]).map(|()| bytes)
        };
        Code { read: &read, exits: &self.exits }.frame(address, is_after_call)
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
