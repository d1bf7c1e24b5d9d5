//! The steps with which a thread finishes a call, and their layout on its stack.

use std::mem::offset_of;
use std::time::Duration;

use heaptrace_shared::arch::resume::{self, END, Frame, MARK, Step};
use nix::libc::user_regs_struct;

use super::call::{Call, FRAME_WORDS, STEP_WORDS, leaving_call};
use crate::process::arch::{ERESTARTNOHAND, RED_ZONE};
use crate::process::memory::LiveMemory;

/// As a step's kind: its result adds to that of the call.
pub const COUNTS: u64 = u64::MAX;
/// As a step's value: no other step follows.
pub const LAST: u64 = u64::MAX;

#[derive(Default)]
pub struct Plan {
    /// The address of the first word of `data`.
    bottom: u64,
    data: Vec<u64>,
    steps: Vec<Step>,
    began: u64,
    /// How much of its timeout the call has used.
    pub waited: Duration,
    /// The call's timeout starts over, so the thread must not be stopped in it again.
    pub is_put_off: bool,
    /// What the call has done so far does not count, as it has consumed nothing.
    pub starts_over: bool,
}

impl Plan {
    pub fn new(stack_pointer: u64, began: u64, now: u64) -> Self {
        let bottom = stack_pointer.wrapping_sub(RED_ZONE) & !7;
        let waited = Duration::from_nanos(now.saturating_sub(began));
        Self { bottom, began, waited, ..Self::default() }
    }

    /// Returns where the thread will find these words.
    pub fn push(&mut self, words: &[u64]) -> u64 {
        self.data.splice(..0, words.iter().copied());
        self.bottom = self.bottom.wrapping_sub(8 * words.len() as u64);
        self.bottom
    }

    pub fn step(&mut self, number: i64, arguments: [u64; 6], kind: u64, value: u64) {
        self.steps.push(Step { number: number as u64, arguments, kind, value });
    }

    /// If it only makes the same call with other arguments: the registers with which the kernel starts
    /// that, at the program's own instruction.
    pub fn write_in_place(self, call: &Call, now: user_regs_struct) -> Option<user_regs_struct> {
        let [Step { number, arguments, .. }] = self.steps[..] else { return None };
        (call.done == 0 && number == now.orig_rax).then_some(())?;
        LiveMemory(call.tid).write(self.bottom, object::bytes_of_slice(&self.data))?;
        Some(leaving_call(number, arguments, ERESTARTNOHAND as u64, now))
    }

    /// Writes it to the thread's stack, and returns the registers with which to go on at `code`.
    pub fn write(
        self,
        call: &Call,
        program: user_regs_struct,
        code: u64,
    ) -> Option<user_regs_struct> {
        let first = *self.steps.first()?;
        let step = self.bottom.wrapping_sub(8 * (self.steps.len() * STEP_WORDS + 1) as u64);
        let rsp = step.wrapping_sub(size_of::<Frame>() as u64);
        let frame = Frame {
            stack_pointer: program.rsp,
            return_address: program.rip,
            flags: program.eflags,
            arguments: call.arguments,
            step,
            done: if self.starts_over { 0 } else { call.done },
            mark: MARK.wrapping_add(code),
            number: call.number as u64,
            began: self.began,
            is_put_off: self.is_put_off.into(),
        };
        // SAFETY: a Frame is nothing but words.
        let mut words = unsafe { std::mem::transmute::<Frame, [u64; FRAME_WORDS]>(frame) }.to_vec();
        let done = rsp.wrapping_add(offset_of!(Frame, done) as u64);
        for Step { number, arguments, kind, value } in self.steps {
            let kind = if kind == COUNTS { done } else { kind };
            words.extend([number].into_iter().chain(arguments).chain([kind, value]));
        }
        words.extend([END].into_iter().chain(self.data));
        LiveMemory(call.tid).write(rsp, object::bytes_of_slice(&words))?;
        let place = user_regs_struct { rsp, rip: code + resume::return_offset(), ..program };
        Some(leaving_call(first.number, first.arguments, ERESTARTNOHAND as u64, place))
    }
}
