//! A stopped thread's registers, and what they say of the system call that it was in.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::process::arch::{ERESTART_RESTARTBLOCK, ERESTARTNOHAND, ERESTARTSYS};
use crate::process::procfs::Status;

/// By their DWARF numbers.
pub type FrameRegisters = [u64; 17];
pub const STACK_POINTER: usize = 7;
pub const RETURN_ADDRESS: usize = 16;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Registers(pub(super) libc::user_regs_struct);

pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
}

impl SystemCall {
    pub fn was_blocked(&self) -> bool {
        [ERESTARTSYS, ERESTARTNOHAND, ERESTART_RESTARTBLOCK].contains(&self.result)
    }
}

impl From<libc::user_regs_struct> for Registers {
    fn from(kernel: libc::user_regs_struct) -> Self {
        Self(kernel)
    }
}

impl From<Registers> for libc::user_regs_struct {
    fn from(registers: Registers) -> Self {
        registers.0
    }
}

impl Default for Registers {
    fn default() -> Self {
        // SAFETY: it holds only integers.
        unsafe { std::mem::zeroed() }
    }
}

impl Registers {
    pub fn for_unwinding(&self) -> FrameRegisters {
        let it = &self.0;
        [
            it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10,
            it.r11, it.r12, it.r13, it.r14, it.r15, it.rip,
        ]
    }

    /// The call that the thread was blocked in, or has just finished.
    pub fn system_call(&self) -> Option<SystemCall> {
        let it = &self.0;
        let (number, arguments) =
            (it.orig_rax as i64, [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9]);
        (number >= 0).then_some(SystemCall { number, arguments, result: it.rax as i64 })
    }
}

/// What a signal has interrupted, as its frame has it.
pub struct SignalContext {
    pub registers: FrameRegisters,
    /// The thread's alternate stack, if it has one.
    pub alternate_stack: Range<u64>,
}

impl SignalContext {
    /// How many words of a `ucontext_t` are needed.
    pub const WORDS: usize = 5 + 17;

    /// It starts with flags, a link and the stack, and then has the general registers.
    pub fn new(words: &[u64]) -> Self {
        use libc::*;
        let order = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
        ];
        Self {
            registers: order.map(|index| words[5 + index as usize]),
            alternate_stack: words[2]..words[2].saturating_add(words[4]),
        }
    }
}

/// Refuses what the stub can't work with.
pub fn check(status: &Status) -> Result<()> {
    ensure!(
        is_x86_feature_detected!("xsave"),
        "this processor lacks XSAVE; start the program with HEAPTRACE_PAUSED=1 instead"
    );
    ensure!(
        !status.field("x86_Thread_features").contains("shstk"),
        "it runs with a shadow stack; start it with HEAPTRACE_PAUSED=1 instead"
    );
    Ok(())
}
