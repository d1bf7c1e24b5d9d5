//! Which variables a function uses, also through a register or in thread-local storage.
//!
//! A thread-local variable of an executable goes by its offset from the thread pointer, which is
//! negative and so like no address.

use std::collections::BTreeSet;
use std::ops::Range;

use hashbrown::HashMap;
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::binary::Binary;
use super::flow::is_call;
use super::references::functions_naming;
use crate::symbols::RawSymbol;

/// Of a longer array, only so many bytes are searched for.
const LONGEST_ARRAY: u64 = 4096;
const KEPT_BY_CALLS: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// One that neither reads nor writes takes the address.
#[derive(Clone)]
pub struct Access {
    /// The first byte, or the whole array if the instruction has an index.
    pub place: Range<u64>,
    pub reads: bool,
    pub writes: bool,
    pub is_atomic: bool,
}

impl Access {
    pub fn touches(&self, place: &Range<u64>) -> bool {
        self.place.start < place.end && place.start < self.place.end
    }
}

/// Branches are ignored: a register holds what was last put there, in the order of the addresses.
pub fn accesses(binary: &Binary, code: impl IntoIterator<Item = Instruction>) -> Vec<Access> {
    let (mut factory, mut pointers) = (InstructionInfoFactory::new(), HashMap::new());
    let mut found = Vec::new();
    for instruction in code {
        let info = factory.info(&instruction);
        let operand = instruction.op_kinds().position(|it| it == OpKind::Memory);
        let target = operand.and_then(|_| target(binary, &instruction, &pointers));
        let is_write =
            |it| !matches!(it, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess);
        for used in info.used_registers().iter().filter(|it| is_write(it.access())) {
            pointers.remove(&used.register().full_register());
        }
        if is_call(&instruction) {
            pointers.retain(|register, _| KEPT_BY_CALLS.contains(register));
        }
        let (Some(operand), Some((address, is_indexed))) = (operand, target) else { continue };
        // The word at the thread pointer holds that pointer.
        let is_thread_pointer = address == 0 && instruction.segment_prefix() == Register::FS;
        if instruction.mnemonic() == Mnemonic::Lea || is_thread_pointer {
            pointers.insert(instruction.op0_register().full_register(), address);
        }
        let access = info.op_access(operand as u32);
        let array = is_indexed.then(|| binary.variable_around(address)).flatten();
        found.extend((!is_thread_pointer).then(|| Access {
            place: array.map_or(address..address.saturating_add(1), |it| it.range.clone()),
            reads: !matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::NoMemAccess),
            writes: is_write(access),
            is_atomic: is_atomic(&instruction),
        }));
    }
    found
}

/// The address of the operand in memory, less any index, and whether it has one.
fn target(
    binary: &Binary,
    instruction: &Instruction,
    pointers: &HashMap<Register, u64>,
) -> Option<(u64, bool)> {
    let displacement = instruction.memory_displacement64();
    let registers = [instruction.memory_base(), instruction.memory_index()];
    let pointer = registers.iter().find_map(|it| pointers.get(it));
    let unknown =
        registers.iter().filter(|&it| *it != Register::None && !pointers.contains_key(it));
    let is_indexed = unknown.count() > 0;
    match pointer {
        _ if instruction.is_ip_rel_memory_operand() => Some((displacement, false)),
        Some(pointer) => Some((pointer.wrapping_add(displacement), is_indexed)),
        None if instruction.segment_prefix() == Register::FS => Some((displacement, is_indexed)),
        None if binary.is_at_fixed_address => {
            binary.variable_around(displacement).map(|_| (displacement, is_indexed))
        }
        None => None,
    }
}

pub fn is_atomic(instruction: &Instruction) -> bool {
    let has_memory = || instruction.op_kinds().any(|it| it == OpKind::Memory);
    instruction.has_lock_prefix() || (instruction.mnemonic() == Mnemonic::Xchg && has_memory())
}

/// The functions that may use one of these places, each with all of its accesses.
pub fn users(
    binary: &Binary,
    places: impl Iterator<Item = Range<u64>>,
) -> impl Iterator<Item = (&RawSymbol, Vec<Access>)> {
    let start = |it: Range<u64>| it.start..it.end.min(it.start.saturating_add(LONGEST_ARRAY));
    let functions = functions_naming(binary, &BTreeSet::from_iter(places.flat_map(start)));
    functions.into_iter().map(|it| (it, accesses(binary, binary.instructions(it.range.clone()))))
}
