//! Which slots of a channel have a message. The others keep the pointers of those that were read.

use std::ops::Range;

use super::target::Target;
use super::word::{WORD, Word};
use crate::process::Memory;
use crate::symbols::types::{DebugTypes, Guard, Test, Type, TypeKey};

/// The messages in one block of tokio's channels.
const BLOCK_MESSAGES: u64 = 32;
/// The most blocks that have been read and are yet to be freed.
const MOST_READ_BLOCKS: usize = 64;

pub fn target(word: &Word, types: &mut DebugTypes) -> Option<Target> {
    ((word.owner, &*word.member.name) == ("tokio::sync::mpsc::list::Rx", "free_head"))
        .then_some(())?;
    let block = *types.get(word.member.key).record()?.parameters.first()?;
    Some(Target::Queue { block, read: word.distance("index")? })
}

pub fn guard(word: &Word, types: &mut DebugTypes) -> Option<Guard> {
    match (word.owner, &*word.member.name) {
        ("tokio::sync::mpsc::block::Block", "values") => {
            let header = word.record.member("header")?;
            let ready = types.get(header.key).record()?.member("ready_slots")?.offset;
            let index =
                word.inside().checked_div(types.get(word.member.key).size / BLOCK_MESSAGES)?;
            let mask = 1 << index.min(BLOCK_MESSAGES);
            let test = Test::Bits { mask, value: mask };
            Some(Guard { offset: header.offset.wrapping_add(ready), size: WORD, test })
        }
        // The slot is written, and not read.
        ("std::sync::mpmc::list::Slot" | "crossbeam_channel::flavors::list::Slot", "msg")
        | ("crossbeam_queue::seg_queue::Slot", "value") => {
            word.test("state", WORD, Test::Bits { mask: 3, value: 1 })
        }
        _ => None,
    }
}

/// The offset of the stamp, in a slot of a bounded channel. While the slot is empty, the stamp is
/// its index plus an even number. A message adds one.
pub fn stamp(slot: &Type) -> Option<u64> {
    let kinds = [
        "std::sync::mpmc::array::Slot<",
        "crossbeam_channel::flavors::array::Slot<",
        "crossbeam_queue::array_queue::Slot<",
    ];
    kinds.iter().any(|kind| slot.name.starts_with(kind)).then_some(())?;
    Some(slot.record()?.member("stamp")?.offset)
}

/// The addresses of the messages that have been `read`, in the list of blocks from `address` on.
pub fn consumed(
    types: &mut DebugTypes,
    memory: &impl Memory,
    (block, mut address): (TypeKey, u64),
    read: u64,
) -> Option<Vec<Range<u64>>> {
    let block = types.get(block);
    let (header, values) = (block.record()?.member("header")?, block.record()?.member("values")?);
    let (fields, stride) = (types.get(header.key), types.get(values.key).size / BLOCK_MESSAGES);
    let field = |block: u64, name: &str| {
        let offset = header.offset.checked_add(fields.record()?.member(name)?.offset)?;
        memory.word(block.checked_add(offset)?)
    };
    let ranges = std::iter::from_fn(|| {
        let count = read.checked_sub(field(address, "start_index")?)?.min(BLOCK_MESSAGES);
        let start = address.checked_add(values.offset)?;
        address = field(address, "next")?;
        Some(start..start.checked_add(count * stride)?)
    });
    Some(ranges.take(MOST_READ_BLOCKS).collect())
}
