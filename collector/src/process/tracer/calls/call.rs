//! The system call that a stop has interrupted.

use heaptrace_shared::arch::resume::{Frame, Step};
use nix::libc::{self, user_regs_struct};

use crate::process::arch::{ERESTART_RESTARTBLOCK, ERESTARTNOHAND, Registers, SystemCall};
use crate::process::memory::{LiveMemory, Memory};

pub const EINTR: i64 = -libc::EINTR as i64;
pub const FRAME_WORDS: usize = size_of::<Frame>() / 8;
pub const STEP_WORDS: usize = size_of::<Step>() / 8;

/// The program's call, as far as it has come.
pub struct Call {
    pub tid: u32,
    pub number: i64,
    pub arguments: [u64; 6],
    /// The bytes, messages or events that it would return now.
    pub done: u64,
    /// The kernel's code for how it was interrupted. `None` if it has returned `done`.
    pub interruption: Option<i64>,
    /// When its timeout began, if the thread was stopped in it before.
    pub began: Option<u64>,
}

impl Call {
    /// For a thread that has not been stopped in this call before. `None` if the call has failed.
    pub fn new(tid: u32, registers: Registers) -> Option<Self> {
        let SystemCall { number, arguments, result } = registers.system_call?;
        let (done, interruption) = (result.max(0) as u64, (result < 0).then_some(result));
        let call = Self { tid, number, arguments, done, interruption, began: None };
        interruption.is_none_or(is_interruption).then_some(call)
    }

    pub fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        words(self.tid, address)
    }
}

pub fn words<const N: usize>(tid: u32, address: u64) -> Option<[u64; N]> {
    <dyn Memory>::fields(&LiveMemory(tid), address)
}

/// With its other codes for a restart, the kernel starts the call again by itself.
pub fn is_interruption(result: i64) -> bool {
    [EINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK].contains(&result)
}

/// The registers of a thread at `place` as it leaves that system call with the result `rax`.
pub fn leaving_call(
    number: u64,
    arguments: [u64; 6],
    rax: u64,
    place: user_regs_struct,
) -> user_regs_struct {
    let [rdi, rsi, rdx, r10, r8, r9] = arguments;
    user_regs_struct { orig_rax: number, rax, rcx: place.rip, rdi, rsi, rdx, r10, r8, r9, ..place }
}
