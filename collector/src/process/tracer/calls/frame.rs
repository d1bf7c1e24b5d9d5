//! Recognises a thread that is still finishing a call after an earlier stop.

use std::mem::offset_of;

use heaptrace_shared::arch::resume::{self, Frame, MARK, POLL, Step};
use nix::libc::user_regs_struct;

use super::call::{Call, EINTR, FRAME_WORDS, STEP_WORDS, is_interruption, leaving_call, words};
use super::{timeouts, transfers};
use crate::process::memory::LiveMemory;

pub(super) struct Resuming {
    tid: u32,
    pub frame: Frame,
}

impl Resuming {
    pub fn find(tid: u32, registers: &user_regs_struct) -> Option<Self> {
        Self::at(tid, registers.rsp, registers.rip)
    }

    pub fn at(tid: u32, stack_pointer: u64, instruction: u64) -> Option<Self> {
        // SAFETY: a Frame is nothing but words.
        let frame =
            unsafe { std::mem::transmute::<[u64; FRAME_WORDS], Frame>(words(tid, stack_pointer)?) };
        let offset = instruction.wrapping_sub(frame.mark.wrapping_sub(MARK));
        (offset < resume::code().len() as u64).then_some(Self { tid, frame })
    }

    /// The registers at the program's own call.
    pub fn program_registers(&self, now: &user_regs_struct) -> user_regs_struct {
        let Frame { stack_pointer: rsp, return_address: rip, flags: eflags, number, done, .. } =
            self.frame;
        let rax = if done == 0 { EINTR as u64 } else { done };
        let place = user_regs_struct { rsp, rip, eflags, r11: eflags, ..*now };
        leaving_call(number, self.frame.arguments, rax, place)
    }

    /// For a thread whose step has just returned. Adds up what that has done, so that the program's
    /// call can be planned anew. `None` if the thread is best left to go on.
    pub fn call_so_far(&self, now: &mut user_regs_struct) -> Option<Call> {
        let Self { tid, frame } = *self;
        // SAFETY: a Step is nothing but words.
        let step =
            unsafe { std::mem::transmute::<[u64; STEP_WORDS], Step>(words(tid, frame.step)?) };
        let (result, mut done) = (now.rax as i64, frame.done);
        if step.kind <= POLL || now.rax == step.value || (result < 0 && !is_interruption(result)) {
            return None;
        }
        if result > 0 {
            let [sum] = words(tid, step.kind)?;
            LiveMemory(tid).write(step.kind, &sum.wrapping_add(now.rax).to_ne_bytes())?;
            if step.kind == now.rsp + offset_of!(Frame, done) as u64 {
                done += now.rax;
            }
            now.rax = 0;
        }
        let (number, arguments) = (frame.number as i64, frame.arguments);
        let interruption = (result < 0).then_some(result);
        let call = Call { tid, number, arguments, done, interruption, began: None };
        // With progress, most timeouts start over.
        let keeps_timeout = result <= 0
            || timeouts::has_one(number)
            || transfers::has_one_timeout_for_all_parts(&call);
        Some(Call { began: keeps_timeout.then_some(frame.began), ..call })
    }
}

/// A stopped thread's registers as the program has left them, before any repair of its call.
pub fn program_registers(tid: u32, now: user_regs_struct) -> user_regs_struct {
    Resuming::find(tid, &now).map_or(now, |it| it.program_registers(&now))
}
