//! Makes the contents of an area: a slot, two stubs and a trampoline for each patch of a plan.

use std::mem::offset_of;

use heaptrace_shared::patch::{
    AREA_BYTES, Head, Hooks, JUMP_BYTES, MOST_MOVED, Module, Plain, Slot, Unpatched,
};
use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, IcedError, Instruction, InstructionBlock,
    MemoryOperand, Register,
};

use super::flow::branch_target;
use super::plan::{Patch, Plan};
use crate::process::procfs::Status;

/// The contents for a `module` of process `pid`, whose library has these `hooks`.
pub fn area_for(plan: &Plan, pid: u32, module: Module, hooks: Hooks) -> Result<Vec<u8>, Unpatched> {
    let has_shadow_stack =
        || Status::of(pid).is_some_and(|it| it.field("x86_Thread_features").contains("shstk"));
    if plan.patches.iter().any(|it| it.prologue.ends_with_call()) && has_shadow_stack() {
        return Err(Unpatched::ShadowStack);
    }
    let mut bytes = Head { slots: plan.patches.len() as u64, hooks }.bytes().to_vec();
    let code_start = module.area + (bytes.len() + plan.patches.len() * size_of::<Slot>()) as u64;
    let mut code = Assembly { start: code_start, bytes: Vec::new() };
    for patch in &plan.patches {
        let address = module.area + bytes.len() as u64;
        let slot = code.add_patch(patch, module, address).map_err(|_| Unpatched::NoRoom)?;
        let visit_blocks = plan.visit_blocks.map_or(0, |it| it.wrapping_add(module.bias));
        bytes.extend(Slot { visit_blocks, ..slot }.bytes());
    }
    bytes.extend(code.bytes);
    if bytes.len() <= AREA_BYTES { Ok(bytes) } else { Err(Unpatched::NoRoom) }
}

struct Assembly {
    start: u64,
    bytes: Vec<u8>,
}

impl Assembly {
    /// Returns the address of the instructions.
    fn add(&mut self, instructions: &[Instruction]) -> Result<u64, IcedError> {
        const TRAP: u8 = 0xcc;
        let address = (self.start + self.bytes.len() as u64).next_multiple_of(16);
        self.bytes.resize((address - self.start) as usize, TRAP);
        let block = InstructionBlock::new(instructions, address);
        self.bytes.extend(BlockEncoder::encode(64, block, BlockEncoderOptions::NONE)?.code_buffer);
        Ok(address)
    }

    fn add_patch(&mut self, patch: &Patch, module: Module, slot: u64) -> Result<Slot, IcedError> {
        let (prologue, loaded) =
            (&patch.prologue, |address: u64| address.wrapping_add(module.bias));
        let load_slot = Instruction::with2(Code::Lea_r64_m, Register::R11, word_at(slot))?;
        let jump_to = |hook: usize| {
            Instruction::with1(
                Code::Jmp_rm64,
                word_at(module.area + (offset_of!(Head, hooks) + hook) as u64),
            )
        };
        let stub = match patch.preserves_registers {
            true => {
                let save = Instruction::with1(Code::Push_r64, Register::R11)?;
                self.add(&[save, load_slot, jump_to(offset_of!(Hooks, preserving))?])?
            }
            false => self.add(&[load_slot, jump_to(offset_of!(Hooks, plain))?])?,
        };
        let silent_stub = self.add(&[load_slot, jump_to(offset_of!(Hooks, silent))?])?;

        let (place, rest) =
            (loaded(prologue.place), loaded(prologue.place + prologue.bytes.len() as u64));
        let mut moved =
            Vec::from_iter(prologue.instructions.iter().map(|&it| with_bias(it, module.bias)));
        match moved.pop_if(|_| prologue.ends_with_call()) {
            // The callee returns straight to the function, so that a stack through it can be unwound.
            Some(mut call) => {
                moved.push(Instruction::with1(
                    Code::Push_rm64,
                    word_at(slot + offset_of!(Slot, rest) as u64),
                )?);
                call.set_code(if call.is_call_near() {
                    Code::Jmp_rel32_64
                } else {
                    Code::Jmp_rm64
                });
                moved.push(call);
            }
            None => moved.push(Instruction::with_branch(Code::Jmp_rel32_64, rest)?),
        }
        let trampoline = self.add(&moved)?;

        let mut encoder = iced_x86::Encoder::new(64);
        encoder.encode(&Instruction::with_branch(Code::Jmp_rel32_64, stub)?, place)?;
        let (mut jump, mut original) = ([0; JUMP_BYTES], [0; MOST_MOVED + 1]);
        jump.copy_from_slice(&encoder.take_buffer());
        original[..prologue.bytes.len()].copy_from_slice(&prologue.bytes);
        Ok(Slot {
            trampoline,
            visit_blocks: 0,
            signature: patch.signature,
            jump,
            original,
            original_length: prologue.bytes.len() as u8,
            function: loaded(patch.function),
            place,
            rest,
            silent_stub,
        })
    }
}

fn word_at(address: u64) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, address as i64)
}

/// The instruction as it is once its module is loaded.
fn with_bias(mut instruction: Instruction, bias: u64) -> Instruction {
    instruction.set_ip(instruction.ip().wrapping_add(bias));
    if let Some(target) = branch_target(&instruction) {
        instruction.set_near_branch64(target.wrapping_add(bias));
    } else if instruction.is_ip_rel_memory_operand() {
        instruction
            .set_memory_displacement64(instruction.ip_rel_memory_address().wrapping_add(bias));
    }
    instruction
}
