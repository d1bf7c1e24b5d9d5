//! Finds the instructions anywhere in a module that refer to certain addresses.
//!
//! Decoding a hundred megabytes of code takes seconds. So the bytes are first searched for what
//! could be such an operand, and only the functions around those places are decoded.

use std::collections::BTreeSet;
use std::ops::Range;

use hashbrown::HashSet;
use iced_x86::Instruction;
use itertools::Itertools;

use super::binary::Binary;
use super::flow::branch_target;
use crate::symbols::RawSymbol;

const PIECE: u64 = 1 << 20;
/// The opcodes of `call` and `jmp` with an operand of four bytes, and the first of a conditional jump.
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const ESCAPE: u8 = 0x0f;

pub struct Reference<'a> {
    /// `None` in code that has no symbol. The bytes there may only look like a jump.
    pub function: Option<&'a RawSymbol>,
    pub instruction: Instruction,
    pub target: u64,
}

/// The calls and long jumps to `targets`.
pub fn branches_to<'a>(binary: &'a Binary, targets: &BTreeSet<u64>) -> Vec<Reference<'a>> {
    let mut places = Vec::new();
    each_piece(binary, targets, |start, bytes, is_target| {
        for index in memchr::memchr3_iter(CALL, JUMP, ESCAPE, bytes) {
            let operand = match bytes[index..] {
                [ESCAPE, 0x80..=0x8f, ..] => index + 2,
                [ESCAPE, ..] => continue,
                _ => index + 1,
            };
            if is_target(operand) {
                places.push(start + index as u64);
            }
        }
    });
    confirm(binary, places, |it| branch_target(it).filter(|it| targets.contains(it)))
}

/// The functions whose code has what looks like one of these addresses, absolute or relative.
pub fn functions_naming<'a>(binary: &'a Binary, addresses: &BTreeSet<u64>) -> Vec<&'a RawSymbol> {
    // A relative operand counts from the end of the instruction, and a constant may follow it.
    let apparent =
        addresses.iter().flat_map(|it| [0, 1, 2, 4].map(|length| it.wrapping_sub(length)));
    let absolute =
        HashSet::<[u8; 4]>::from_iter(addresses.iter().map(|&it| (it as u32).to_le_bytes()));
    let mut places = Vec::new();
    each_piece(binary, &apparent.collect(), |start, bytes, is_target| {
        for (index, &[before, ref operand @ ..]) in bytes.array_windows::<5>().enumerate() {
            // The byte before says how an operand counts.
            let may_be_absolute = before & 7 == 5 || before & 0xc0 == 0x80;
            if (before & 0xc7 == 5 && is_target(index + 1))
                || (may_be_absolute && absolute.contains(operand))
            {
                places.push(start + index as u64);
            }
        }
    });
    let functions = places.into_iter().filter_map(|it| binary.function_around(it));
    functions.dedup_by(|a, b| a.range == b.range).collect()
}

/// Gives `search` each piece of code after its address, and a test of the operand at an index.
fn each_piece(
    binary: &Binary,
    targets: &BTreeSet<u64>,
    mut search: impl FnMut(u64, &[u8], &dyn Fn(usize) -> bool),
) {
    let (Some(&lowest), Some(&highest)) = (targets.first(), targets.last()) else { return };
    for (Range { start, end }, _) in binary.segments.iter().cloned() {
        for start in (start..end).step_by(PIECE as usize) {
            // With room for an instruction that starts in its last byte.
            let bytes = binary.code(start..start.saturating_add(PIECE + 5));
            if bytes.is_empty() {
                break;
            }
            search(start, &bytes, &|index| {
                let Some(&operand) = bytes.get(index..).and_then(<[u8]>::first_chunk) else {
                    return false;
                };
                let next = start + index as u64 + 4;
                let target = next.wrapping_add_signed(i32::from_le_bytes(operand).into());
                lowest <= target && target <= highest && targets.contains(&target)
            });
        }
    }
}

fn confirm(
    binary: &Binary,
    places: Vec<u64>,
    target_of: impl Fn(&Instruction) -> Option<u64>,
) -> Vec<Reference<'_>> {
    let (mut found, mut decoded) = (Vec::new(), 0..0);
    for place in places {
        if decoded.contains(&place) {
            continue;
        }
        let function = binary.function_around(place);
        let instructions = match function {
            Some(function) => {
                decoded = function.range.clone();
                binary.instructions(decoded.clone())
            }
            None => Vec::from_iter(binary.instructions(place..place + 6).first().copied()),
        };
        let reference = |instruction| {
            Some(Reference { function, instruction, target: target_of(&instruction)? })
        };
        found.extend(instructions.into_iter().filter_map(reference));
    }
    found
}
