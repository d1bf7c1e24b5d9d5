//! Lists the blocks in the slots that are in use.
//!
//! ```text
//!   | header | (unused | header) | block | reserve |      4 bytes of header come before each slot
//!            ^ slot                                ^ the next slot's header
//! ```
//!
//! The second byte of a header has the slot's index, and above it the size of the reserve or one of
//! the marks below. The last two are an offset.

use std::ops::Range;

use itertools::Itertools;

use super::groups::{Group, Groups, UNIT};
use crate::allocators::allocator::{Heap, RecordedBlocks, State, StoppedProcess, Visit, Walk};
use crate::allocators::ranges::Ranges;
use crate::process::maps::Mapping;
use crate::process::{Memory, Role, ThreadLocals};

const HEADER: u64 = 4;
/// The size of the reserve is in its own last four bytes.
const LARGE_RESERVE: u8 = 5;
const GROUP: u8 = 6;
/// The block starts further in, by the offset.
const SHIFTED: u8 = 7;

enum Contents {
    Block(Range<u64>),
    Group,
}

impl Heap for Groups {
    fn needs(&self, _: &Mapping, address: u64, bytes: &[u8]) -> bool {
        let end = address + bytes.len() as u64;
        let later = &self.mapped[self.mapped.partition_point(|it| it.0.end <= address)..];
        let mut overlapping = later.iter().take_while(|it| it.0.start < end);
        let next = self.large_blocks.get(self.large_blocks.partition_point(|&it| it <= address));
        overlapping.any(|(range, is_single)| !is_single || range.end <= end)
            || next.is_some_and(|it| it - HEADER < end)
    }

    fn walk(&self, process: &StoppedProcess, recorded: &RecordedBlocks, visit: Visit) -> Walk {
        let (of_threads, mut unreadable) = (thread_data(process), 0);
        let mut left_to_threads = Vec::new();
        for group in &self.list {
            for index in (0..32).filter(|index| group.used >> index & 1 == 1) {
                let slot = group.slot(index);
                let next = of_threads.get(of_threads.partition_point(|&it| it < slot.start));
                match contents(process.memory, group, index, &slot) {
                    Some(Contents::Group) => {}
                    Some(Contents::Block(block))
                        if next.is_some_and(|it| block.contains(it))
                            && !is_recorded(recorded, &block) =>
                    {
                        left_to_threads.push(block);
                    }
                    Some(Contents::Block(block)) => visit(block, State::InUse),
                    None => {
                        unreadable += 1;
                        visit(slot, State::Unreadable);
                    }
                }
            }
        }
        let (mut all, left) = (self.mappings(), Ranges::from_iter(left_to_threads));
        all.add(self.list.iter().map(|it| it.range.clone()));
        let recorded_count = recorded.nodes.iter().filter(|it| all.holds(it.address)).count();
        let ranges = all.iter().flat_map(|it| left.outside(it.clone())).collect();
        let flaws = [
            (self.pages.is_empty(), "it is not of a known shape"),
            (!self.is_whole, "its list of groups is damaged"),
            // A call may have left a slot unfinished, and the slots of the groups around that.
            (unreadable > 4 * calls_in_progress(process), "the header of a block is damaged"),
        ];
        Walk { ranges, recorded_count, flaw: flaws.into_iter().find(|it| it.0).map(|it| it.1) }
    }

    fn usable_size(&self, requested: u64) -> u64 {
        requested
    }

    fn header_size(&self) -> u64 {
        0
    }
}

/// `None` if the slot is damaged, or is being filled or freed.
fn contents(memory: &dyn Memory, group: &Group, index: u8, slot: &Range<u64>) -> Option<Contents> {
    let (start, mark) = block_start(memory, group, index, slot)?;
    let reserve = match mark {
        GROUP => return Some(Contents::Group),
        SHIFTED => return None,
        LARGE_RESERVE => memory.value::<u32>(slot.end - 4)?.into(),
        _ => mark.into(),
    };
    Some(Contents::Block(start..slot.end.checked_sub(reserve).filter(|&end| end >= start)?))
}

/// Where the block in a slot starts, and the mark in its header.
fn block_start(
    memory: &dyn Memory,
    group: &Group,
    index: u8,
    slot: &Range<u64>,
) -> Option<(u64, u8)> {
    /// The offset of a shift lacks the bits from here up.
    const WRAP: u64 = UNIT << 16;
    let header = |start: u64| {
        let [is_far, fields, low, high] = memory.value::<u32>(start - HEADER)?.to_le_bytes();
        Some((is_far, fields, u64::from(u16::from_le_bytes([low, high])) * UNIT))
    };
    let at = |start: u64| {
        let (is_far, fields, mut offset) = header(start)?;
        let distance = start - group.range.start - UNIT;
        if distance >= WRAP && is_far != 0 {
            offset = u64::from(memory.value::<u32>(start - 2 * HEADER)?) * UNIT;
        }
        (fields & 31 == index && offset == distance).then_some((start, fields >> 5))
    };
    let (_, fields, shift) = header(slot.start)?;
    if fields >> 5 != SHIFTED {
        return at(slot.start);
    }
    // A block is shifted by less than its alignment.
    let starts = (slot.start.checked_add(shift)?..=slot.end).step_by(WRAP as usize);
    starts.filter(|it| it - slot.start < WRAP || it.is_multiple_of(2 * WRAP)).find_map(at)
}

impl Groups {
    /// A large block with an alignment has its header in the middle of its mapping.
    pub fn find_shifted_headers(&mut self, memory: &dyn Memory) {
        let large = self.list.iter().filter(|it| it.slot_size > 4096 && it.used == 1);
        let start = |group: &Group| block_start(memory, group, 0, &group.slot(0));
        self.large_blocks = large.filter_map(start).map(|it| it.0).collect();
    }
}

impl Group {
    fn slot(&self, index: u8) -> Range<u64> {
        let start = self.range.start + UNIT + u64::from(index) * self.slot_size;
        start..start + self.slot_size - HEADER
    }
}

/// Where each thread's descriptor and thread-local variables are, in order. musl allocates some of
/// them for itself. Those blocks are roots, and are named with their threads.
fn thread_data(process: &StoppedProcess) -> Vec<u64> {
    let locals = ThreadLocals::new(process.memory, process.modules);
    let addresses = process.threads.iter().flat_map(|thread| {
        let blocks = locals.of(thread).into_iter().map(|it| it.1.start);
        blocks.chain([thread.registers.thread_pointer])
    });
    addresses.sorted_unstable().collect()
}

/// A program may give a thread one of its own blocks as a stack.
fn is_recorded(recorded: &RecordedBlocks, block: &Range<u64>) -> bool {
    recorded.nodes.binary_search_by_key(&block.start, |it| it.address).is_ok()
}

/// How many threads are in musl, and so perhaps in `malloc`.
fn calls_in_progress(process: &StoppedProcess) -> usize {
    let working = process.threads.iter().map(|thread| &thread.registers).filter(|registers| {
        let call = registers.system_call;
        process.modules.role_at(registers.instruction_pointer) == Some(Role::CLibrary)
            && call.is_none_or(|it| it.number != nix::libc::SYS_exit_group)
    });
    working.count()
}
