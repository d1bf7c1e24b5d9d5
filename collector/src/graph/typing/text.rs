//! Tells text from pointers. A string is often shorter than its room, and the rest of that room
//! keeps the pointers of whatever was there before.

use std::ops::Range;

use anyhow::Result;
use hashbrown::HashMap;

use super::typer::Typer;
use crate::process::Memory;
use crate::trace::{Id, Node, NodeId, Strength, TypeId};

/// How far before the end of a block the end of its string is looked for.
const LONGEST_TAIL: u64 = 64;
/// A larger array of bytes may be an arena, whose first object happens to be a string.
const LARGEST_ROOM: u64 = 1024;
/// So many letters before a zero make a string.
const LETTERS: usize = 4;
/// So many blocks of one layout, if they are most of that layout, show that a word is a field.
const FIELD_WITNESSES: u32 = 3;

impl Typer<'_> {
    /// Whether the word at `address` is a leftover in the room of a string. A large room is taken
    /// for a string's only near its end, and if text reaches that far.
    pub fn is_behind_text(&self, room: Range<u64>, address: u64) -> bool {
        let mut before = (address.saturating_sub(LONGEST_TAIL)..address).step_by(8);
        self.begins_with_text(room.start)
            && (room.end.saturating_sub(room.start) <= LARGEST_ROOM
                || room.end.saturating_sub(address) <= LONGEST_TAIL
                    && before.any(|it| self.begins_with_text(it)))
    }

    fn begins_with_text(&self, address: u64) -> bool {
        let Some(bytes) = self.copy.memory.bytes(address, 8) else { return false };
        let is_text = |it: &&u8| it.is_ascii_graphic() || it.is_ascii_whitespace();
        let length = bytes.iter().take_while(is_text).count();
        length >= 2 && bytes.get(length).is_none_or(|&it| it == 0) && !self.is_in_pointer(address)
    }

    /// A block that is older than the recording has the size that its allocator rounded it to. If it
    /// has no type and may have ended with a string, then the words after that string are doubtful.
    /// But where most such blocks have a pointer in one place, they are structs with a name in them.
    pub fn doubt_tails_of_strings(&mut self) -> Result<()> {
        let (mut layouts, mut pointers) = (HashMap::<_, u32>::new(), HashMap::<_, u32>::new());
        let mut suspects = Vec::new();
        for node in (0..self.graph.nodes.len()).map(NodeId::from_index) {
            self.tick()?;
            let block = self.graph.nodes[node];
            if !block.is_older() || block.type_id != TypeId::UNKNOWN {
                continue;
            }
            let Some(end) = self.end_of_string(&block) else { continue };
            let layout = (block.size, end);
            *layouts.entry(layout).or_default() += 1;
            let edges = self.graph.edges.of(node).iter().enumerate().rev();
            for (index, edge) in edges.take_while(|it| u64::from(it.1.offset) + 8 > end) {
                let is_whole = u64::from(edge.offset) >= end;
                *pointers.entry((layout, edge.offset)).or_default() += u32::from(is_whole);
                suspects.push((node, index, layout));
            }
        }
        for (node, index, layout) in suspects {
            let edge = &mut self.graph.edges.of_mut(node)[index];
            let count = pointers[&(layout, edge.offset)];
            if count < FIELD_WITNESSES || count <= layouts[&layout] / 2 {
                edge.strength = Strength::Doubtful;
            }
        }
        Ok(())
    }

    /// The offset after the zero that ends a string, if that much would be rounded to the block's size.
    fn end_of_string(&self, block: &Node) -> Option<u64> {
        let start = block.size.saturating_sub(LONGEST_TAIL);
        let tail = self.copy.memory.bytes(block.address + start, (block.size - start) as usize)?;
        let is_letter = |it: &u8| it.is_ascii_alphanumeric() || b" ./:-_".contains(it);
        tail.windows(LETTERS + 1).zip(start..).find_map(|(bytes, offset)| {
            let end = offset + bytes.len() as u64;
            let is_end = bytes[LETTERS] == 0
                && bytes[..LETTERS].iter().all(is_letter)
                && self.copy.heaps.may_round(end, block.size)
                && !self.is_in_pointer(block.address + offset);
            is_end.then_some(end)
        })
    }

    /// The bytes of an address can spell a word too.
    fn is_in_pointer(&self, address: u64) -> bool {
        self.copy.memory.word(address & !7).is_some_and(|word| {
            self.node_at(word).is_some()
                || self.copy.modules.at(word).is_some()
                || self.copy.memory.word(word & !7).is_some()
        })
    }
}
