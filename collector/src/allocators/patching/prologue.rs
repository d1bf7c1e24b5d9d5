//! Decides whether a jump can take the place of a function's first instructions.

use std::ops::Range;

use heaptrace_shared::patch::{JUMP_BYTES, MOST_MOVED};
use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::binary::Binary;
use super::flow::{branch_target, is_call};
use super::references::Reference;

/// A short jump reaches no further.
const SHORT_REACH: u64 = 130;
/// No `switch` in an allocator has more cases.
const LONGEST_TABLE: usize = 1024;

/// The instructions that move to a trampoline.
#[derive(Clone)]
pub struct Prologue {
    /// Where the jump goes.
    pub place: u64,
    pub instructions: Vec<Instruction>,
    /// Theirs, and the padding that the jump covers after a very short function.
    pub bytes: Vec<u8>,
}

impl Prologue {
    /// An error completes "the function ...".
    pub fn of(binary: &Binary, function: &Range<u64>) -> Result<Self, &'static str> {
        // An indirect call must still land on this instruction.
        let first = binary.instructions(function.start..function.start + 4);
        let place = function.start
            + if first.first().is_some_and(|it| it.code() == Code::Endbr64) { 4 } else { 0 };
        let jump_end = place + JUMP_BYTES as u64;
        let mut covered = binary.instructions(place..place + MOST_MOVED as u64);
        covered.retain(|it| it.ip() < jump_end);
        let end = covered.last().map_or(place, Instruction::next_ip);
        let (instructions, padding): (Vec<_>, Vec<_>) =
            covered.into_iter().partition(|it| it.ip() < function.end);

        let is_padding = |it: &Instruction| matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        let falls_through = instructions.last().is_none_or(|it| {
            !matches!(
                it.flow_control(),
                FlowControl::Return
                    | FlowControl::UnconditionalBranch
                    | FlowControl::IndirectBranch
            )
        });
        if end < jump_end
            || !binary.functions_in(function.start + 1..jump_end).is_empty()
            || (!padding.is_empty() && (falls_through || !padding.iter().all(is_padding)))
        {
            return Err("is too short to hold a jump");
        }
        // A call must return to the function itself, where the unwind tables know it.
        let is_movable = |it: &Instruction| match it.flow_control() {
            FlowControl::Call | FlowControl::IndirectCall => {
                it.is_call_near() || (is_call(it) && it.is_ip_rel_memory_operand())
            }
            FlowControl::Interrupt | FlowControl::Exception | FlowControl::XbeginXabortXend => {
                false
            }
            _ => true,
        };
        if !instructions.iter().all(is_movable) {
            return Err("starts with an instruction that can't be moved");
        }
        Ok(Self { place, instructions, bytes: binary.code(place..end) })
    }

    /// The addresses under the jump.
    pub fn covered(&self) -> Range<u64> {
        self.place..self.place + JUMP_BYTES as u64
    }

    pub fn ends_with_call(&self) -> bool {
        self.instructions.last().is_some_and(is_call)
    }

    /// Whether anything may come to the bytes under the jump, other than by the function's start.
    /// `far` has the module's calls and long jumps to them.
    pub fn is_landed_in(&self, binary: &Binary, function: &Range<u64>, far: &[Reference]) -> bool {
        let lands = |target: u64| self.covered().contains(&target) && target != function.start;
        let own = binary.instructions(function.clone());
        let before = self.place.saturating_sub(SHORT_REACH);
        let near = binary
            .functions_in(before..self.place + SHORT_REACH)
            .iter()
            .chain(binary.function_around(before));
        let near = near
            .filter(|it| it.range != *function)
            .flat_map(|it| binary.instructions(it.range.clone()));
        let far = far.iter().filter(|it| it.function.is_some() || !is_call(&it.instruction));
        own.iter()
            .copied()
            .chain(near)
            .chain(far.map(|it| it.instruction))
            .any(|it| branch_target(&it).is_some_and(lands))
            || indirect_targets(binary, function, &own).into_iter().any(lands)
    }
}

/// Where the function's indirect jumps may lead: to the labels whose address it takes, and to the
/// entries of its tables, which are addresses or count from the table.
fn indirect_targets(
    binary: &Binary,
    function: &Range<u64>,
    instructions: &[Instruction],
) -> Vec<u64> {
    if !instructions.iter().any(|it| it.flow_control() == FlowControl::IndirectBranch) {
        return Vec::new();
    }
    let named = instructions.iter().filter_map(|it| match it.memory_base() {
        Register::RIP => Some(it.ip_rel_memory_address()),
        Register::None if it.op_kinds().any(|kind| kind == OpKind::Memory) => {
            Some(it.memory_displacement64())
        }
        _ => it
            .op_kinds()
            .position(|kind| matches!(kind, OpKind::Immediate32 | OpKind::Immediate32to64))
            .map(|index| it.immediate(index as u32)),
    });
    let mut targets = Vec::new();
    for address in named {
        let table = binary.constants(address, 8 * LONGEST_TABLE);
        let absolute = table.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
        let relative = table
            .as_chunks()
            .0
            .iter()
            .map(|&it| address.wrapping_add_signed(i32::from_le_bytes(it).into()));
        // A case may lie in the function's cold part.
        let is_code = |it: &u64| {
            function.contains(it) || binary.function_around(*it).is_some_and(|it| it.is_cold_part())
        };
        targets.extend(
            absolute.take_while(is_code).chain(relative.take_while(is_code)).chain([address]),
        );
    }
    targets
}
