//! The memory that holds the metadata. Each arena takes it from a base, which is a list of blocks.
//!
//! ```text
//! a block:           its size | the block before it | an extent for its unused end | ...
//! a base's first:    the same | the base, with a pointer to its newest block | the arena | ...
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use super::words::set_words;
use crate::allocators::ranges::range_at;
use crate::process::Memory;

/// A block's address and size are multiples of this.
const ALIGNMENT: u64 = 2 << 20;
/// A base and its arena start within so many bytes of their block.
const HEAD: u64 = 16 << 10;
/// A base's pointer to its newest block lies within so many.
const LIST_HEAD: u64 = 2 << 10;
/// There are at most 4,095 arenas, and the blocks of each grow in size.
const MOST_BLOCKS: usize = 1 << 16;
/// In the first word of an extent, the number of its arena. All ones stand for none.
const ARENA: u64 = 0xfff;

/// Where the fields lie in the first word of an extent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    V5_2,
    /// And later.
    V5_3,
}

impl Layout {
    /// Neither free, nor being merged with a neighbour.
    pub fn is_active(self, bits: u64) -> bool {
        bits & if self == Self::V5_2 { 0b11 << 16 } else { 0b111 << 17 } == 0
    }

    pub fn is_slab(self, bits: u64) -> bool {
        bits & 1 << 12 != 0
    }

    /// Whether it comes from the experimental huge page allocator.
    pub fn is_from_hpa(self, bits: u64) -> bool {
        self == Self::V5_3 && bits & 1 << 14 != 0
    }

    /// The number of classes stands for none.
    pub fn class(self, bits: u64) -> usize {
        usize::from((bits >> self.class_shift()) as u8)
    }

    /// The field is just wide enough for a page full of the smallest blocks.
    pub fn free_count(self, bits: u64, page: u64) -> u64 {
        (bits >> (self.class_shift() + 8)) & (page / 8 * 2 - 1)
    }

    fn class_shift(self) -> u32 {
        if self == Self::V5_2 { 18 } else { 20 }
    }
}

pub struct Bases {
    /// In the order of their addresses.
    pub blocks: Vec<Range<u64>>,
    /// The start of each base's first block, in order.
    firsts: Vec<u64>,
    pub layout: Layout,
}

impl Bases {
    /// Starts from the `pointers` in jemalloc's variables, which lead to every arena. It reads only
    /// where a block `may_lie`.
    pub fn find(
        memory: &dyn Memory,
        pointers: impl Iterator<Item = u64>,
        class_count: usize,
        may_lie: impl Fn(u64) -> bool,
    ) -> Option<Self> {
        let heads = pointers.filter(|it| it.is_multiple_of(64) && it % ALIGNMENT < HEAD);
        let mut pending = Vec::from_iter(heads.map(|it| it - it % ALIGNMENT));
        let (mut ends, mut firsts, mut found) = (BTreeMap::new(), Vec::new(), None);
        while let Some(start) = pending.pop().filter(|_| ends.len() < MOST_BLOCKS) {
            if !start.is_multiple_of(ALIGNMENT) || !may_lie(start) || ends.contains_key(&start) {
                continue;
            }
            let header = header(memory, start, class_count)
                .filter(|&(.., layout)| *found.get_or_insert(layout) == layout);
            ends.insert(start, header.map(|(end, ..)| end));
            match header {
                Some((_, 0, _)) => {
                    firsts.push(start);
                    pending.extend(set_words(memory, start + 8..start + LIST_HEAD).map(|it| it.1));
                }
                Some((_, before, _)) => pending.push(before),
                None => {}
            }
        }
        let blocks = Vec::from_iter(ends.into_iter().filter_map(|(at, end)| Some(at..end?)));
        blocks.windows(2).all(|pair| pair[0].end <= pair[1].start).then_some(())?;
        firsts.sort_unstable();
        Some(Self { blocks, firsts, layout: found? })
    }

    pub fn holds(&self, address: u64) -> bool {
        range_at(&self.blocks, address).is_some()
    }

    /// Whether it points to metadata other than a base or an arena.
    pub fn is_table(&self, pointer: u64) -> bool {
        let (offset, start) = (pointer % ALIGNMENT, pointer - pointer % ALIGNMENT);
        self.holds(pointer) && (offset >= HEAD || self.firsts.binary_search(&start).is_err())
    }
}

/// The end of the block at `start`, the block before it, and the layout in which its extent has
/// neither an arena nor a class.
fn header(memory: &dyn Memory, start: u64, class_count: usize) -> Option<(u64, u64, Layout)> {
    let [size, before, bits] = memory.fields(start)?;
    let layout = [Layout::V5_2, Layout::V5_3].into_iter().find(|it| it.class(bits) == class_count);
    let is_aligned = size.is_multiple_of(ALIGNMENT) && before.is_multiple_of(ALIGNMENT);
    (size > 0 && is_aligned && bits & ARENA == ARENA).then_some(())?;
    Some((start.checked_add(size)?, before, layout?))
}
