//! One tcache. It has a bin for each class up to some size, and each bin has a stack of free blocks.
//! The stacks lie side by side in one of jemalloc's own blocks, and grow downwards.
//!
//! ```text
//! from 5.3:  a tcache:       its slow part | the bins
//!            its slow part:  links | arena | ... | the stacks | the tcache
//!            a bin:          top | a counter | the low 16 bits of: a mark, full, empty
//!            a stack:        stashed | unused | cached
//!                                  full      top    empty
//! in 5.2:    a tcache:       two words | the small bins | links | arena | ... | the large bins
//!            a bin:          a mark and the count, in 32 bits each | a counter | empty
//! ```

use std::ops::Range;

use super::bases::Layout;
use super::metadata::Metadata;
use crate::process::Memory;

const BIN: u64 = 24;
/// From 5.3: how far a tcache is from its slow part, how long that is, and where its arena is.
const NEAR: u64 = 8 << 10;
const SLOW_PART: u64 = 768;
const ARENA_WITHIN: u64 = 48;
/// In 5.2: the sizes of the stacks. The first one is the longest.
const SHORTEST_STACK: u64 = 20 * 8;
const LONGEST_STACK: u64 = 200 * 8;
/// In 5.2: where the first bin is, and the most that lies between the small and the large bins.
const FIRST_BIN: u64 = 16;
const BETWEEN_BINS: u64 = 192;

pub struct Cache {
    pub bins: Vec<Bin>,
    /// An address in the block with its stacks.
    pub stacks: u64,
    /// Where its own pointer to that block is, if it has one.
    pub stacks_field: Option<u64>,
    /// One that was destroyed has no arena, and still points to the stacks that it has freed. One
    /// in use has none for a moment, while its thread moves to another.
    pub has_arena: bool,
}

pub struct Bin {
    pub address: u64,
    pub class: usize,
    pub stack: Range<u64>,
    /// The parts of the stack that have free blocks. Some are stashed to catch a use after `free`.
    pub cached: Range<u64>,
    pub stashed: Range<u64>,
}

impl Cache {
    /// The tcaches in `range`, each after its address. They need not be in use.
    pub fn within(
        memory: &dyn Memory,
        metadata: &Metadata,
        range: Range<u64>,
    ) -> impl Iterator<Item = (u64, Self)> {
        let starts = memory.words(range).filter_map(|(at, word)| match metadata.bases.layout {
            _ if word == 0 => None,
            Layout::V5_2 => (memory.word(at + BIN)? == word.wrapping_add(LONGEST_STACK))
                .then(|| at.wrapping_sub(FIRST_BIN + 16)),
            Layout::V5_3 => (word.abs_diff(at) < NEAR).then_some(at),
        });
        starts.filter_map(|at| Some((at, Self::at(memory, metadata, at)?)))
    }

    pub fn at(memory: &dyn Memory, metadata: &Metadata, address: u64) -> Option<Self> {
        (address < 1 << 57).then_some(())?;
        match metadata.bases.layout {
            Layout::V5_2 => Self::in_5_2(memory, metadata, address),
            Layout::V5_3 => Self::in_5_3(memory, metadata, address),
        }
    }

    pub fn has_blocks(&self) -> bool {
        self.bins.iter().any(|bin| !bin.cached.is_empty())
    }

    fn in_5_3(memory: &dyn Memory, metadata: &Metadata, address: u64) -> Option<Self> {
        let slow = memory.word(address).filter(|it| it.abs_diff(address) < NEAR)?;
        let mut fields = memory.words(slow + ARENA_WITHIN..slow + SLOW_PART);
        let stacks_field = fields.find(|it| it.1 == address)?.0 - 8;
        let stacks = memory.word(stacks_field).filter(|&it| it < 1 << 57)?;
        let (mut bins, mut start, mut class) = (Vec::new(), stacks + 8, 0);
        while class < metadata.classes.sizes.len() {
            let address = address + 8 + BIN * class as u64;
            let Some([top @ (1..), _, marks]) = memory.fields(address) else { break };
            let place = |low: u64| start + u64::from(low.wrapping_sub(start) as u16);
            let (full, empty) = (place(marks >> 16), place(marks >> 32));
            if full <= top && top <= empty && (full | top | empty).is_multiple_of(8) {
                let (stack, cached, stashed) = (start..empty, top..empty, start..full);
                bins.push(Bin { address, class, stack, cached, stashed });
                start = empty;
            } else if full != empty || place(top) != empty {
                // A bin that is turned off is both full and empty, and points elsewhere.
                break;
            }
            class += 1;
        }
        let has_arena = points_to_base(memory, metadata, slow..slow + ARENA_WITHIN);
        let cache = Self { bins, stacks, stacks_field: Some(stacks_field), has_arena };
        (class >= metadata.small_count()).then_some(cache)
    }

    fn in_5_2(memory: &dyn Memory, metadata: &Metadata, address: u64) -> Option<Self> {
        let mut address = address + FIRST_BIN;
        let stacks = memory.word(address + 16)?.checked_sub(LONGEST_STACK)?;
        let (mut bins, mut start) = (Vec::new(), stacks);
        let mut add = |address: u64, start: &mut u64| {
            let ([counts, _, empty], class) = (memory.fields(address)?, bins.len());
            let length = empty.checked_sub(*start).filter(|it| it.is_multiple_of(8))?;
            // The count is below zero for a moment when a thread finds the bin empty.
            let cached = 8 * ((counts >> 32) as i32).max(0) as u64;
            ((SHORTEST_STACK..=LONGEST_STACK).contains(&length) && cached <= length)
                .then_some(())?;
            let (stack, cached) = (*start..empty, empty - cached..empty);
            bins.push(Bin { address, class, stack, cached, stashed: 0..0 });
            *start = empty;
            Some(address + BIN)
        };
        for _ in 0..metadata.small_count() {
            address = add(address, &mut start)?;
        }
        let between = address..address + BETWEEN_BINS;
        let has_arena = points_to_base(memory, metadata, between.clone());
        let first = memory.words(between).find(|it| it.1 == start.wrapping_add(SHORTEST_STACK));
        let mut large = first.map(|(at, _)| at - 16);
        for _ in metadata.small_count()..metadata.classes.sizes.len() {
            large = large.and_then(|address| add(address, &mut start));
        }
        Some(Self { bins, stacks, stacks_field: None, has_arena })
    }
}

fn points_to_base(memory: &dyn Memory, metadata: &Metadata, fields: Range<u64>) -> bool {
    memory.words(fields).any(|(_, word)| metadata.bases.holds(word))
}
