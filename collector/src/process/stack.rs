//! Divides a stopped thread's stack into frames, and gives each frame the registers that it uses.

use std::ops::Range;

use super::arch::{CALLEE_SAVED, GeneralRegisters, REGISTER_NAMES, STACK_POINTER};
use super::elf::ElfImage;
use super::maps::{Mapping, mapping_at};
use super::memory::Memory;
use super::modules::{Modules, Role};
use super::threads::Thread;
use super::unwind::{RawFrame, Unwinder};

const MOST_FRAMES: usize = 4096;

pub struct Stack {
    /// Innermost first. There is at least one.
    pub frames: Vec<Frame>,
    /// The last frame is known to have no caller.
    pub is_whole: bool,
}

pub struct Frame {
    /// An address inside the instruction that it is at.
    pub code: u64,
    pub role: Role,
    /// From its stack pointer. Empty if its end is unknown.
    pub range: Range<u64>,
    /// The words in it that keep registers for its callers.
    pub saves: Vec<u64>,
    /// What it has in the registers that calls preserve.
    pub variables: Vec<Variable>,
    /// Only the stack pointer and those that calls preserve are right.
    pub registers: GeneralRegisters,
}

pub struct Variable {
    pub value: u64,
    /// `None` if a function that it called has saved the register.
    pub register: Option<usize>,
}

pub struct StackReader<'a> {
    unwinder: Unwinder<'a>,
    modules: &'a Modules,
}

impl<'a> StackReader<'a> {
    /// `memory` has the modules' unwind tables too.
    pub fn new(memory: &'a dyn Memory, mappings: &'a [Mapping], modules: &'a Modules) -> Self {
        let mut unwinder = Unwinder::new(memory, mappings, modules.musl.as_ref(), |code| {
            Some(ElfImage::clone(modules.at(code)?))
        });
        unwinder.indexes = modules.static_indexes.as_ref();
        Self { unwinder, modules }
    }

    pub fn unwind(&mut self, Thread { registers, .. }: &Thread) -> Stack {
        let (mappings, mut untouched) = (self.unwinder.mappings, [true; REGISTER_NAMES.len()]);
        let mut stack = Stack { frames: Vec::new(), is_whole: false };
        let frames = self.unwinder.frames(registers);
        for RawFrame { code, registers, step, .. } in frames.take(MOST_FRAMES + 1) {
            let start = registers[STACK_POINTER];
            let mapping = mapping_at(mappings, start);
            let end = (step.as_ref().map(|step| step.registers[STACK_POINTER]))
                .filter(|&end| end > start && mapping.is_some_and(|it| end <= it.range.end));
            stack.is_whole = step.as_ref().is_some_and(|step| step.return_address.is_none());
            let step = step.filter(|_| !stack.is_whole && stack.frames.len() < MOST_FRAMES);

            // A function saves a register to put its own value there. The last frame gets them all.
            let saved =
                || step.iter().flat_map(|it| &it.saved).filter(|it| CALLEE_SAVED.contains(&it.0));
            let is_used = |&register: &usize| step.is_none() || saved().any(|it| it.0 == register);
            let variables = CALLEE_SAVED.into_iter().filter(is_used).map(|register| Variable {
                value: registers[register],
                register: std::mem::take(&mut untouched[register]).then_some(register),
            });
            let in_vdso = mapping_at(mappings, code).is_some_and(|it| it.name == "[vdso]");
            let without_module = if in_vdso { Role::Loader } else { Role::Program };
            stack.frames.push(Frame {
                code,
                role: self.modules.role_at(code).unwrap_or(without_module),
                range: start..end.unwrap_or(start),
                saves: saved().map(|&(_, slot)| slot).collect(),
                variables: variables.collect(),
                registers,
            });
        }
        stack
    }
}
