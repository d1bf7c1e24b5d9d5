//! The registers of x86-64, and where glibc keeps a thread's data there.

use std::ops::Range;

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::common::{SystemCall, as_words, register_set};

/// A warning for the user who takes a heap graph on this processor.
pub const CAVEAT: Option<&str> = None;

/// The general registers, by their DWARF numbers.
pub const REGISTER_NAMES: [&str; 16] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];
pub const STACK_POINTER: usize = 7;
pub const FRAME_POINTER: usize = 6;
/// The registers that a function must leave as it found them.
pub const CALLEE_SAVED: [usize; 6] = [3, 6, 12, 13, 14, 15];
/// How far below its stack pointer a function may keep data.
pub const RED_ZONE: u64 = 128;
/// The bits of a word that an address takes. A program may keep a tag in the others.
pub const ADDRESS_BITS: u32 = 47;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// glibc's `struct pthread` is no larger.
const DESCRIPTOR_SIZE: u64 = 2432;
/// Where it has the kernel's id for the thread.
pub const DESCRIPTOR_TID: u64 = 0x2d0;

const NT_X86_XSTATE: usize = 0x202;
/// Enough for all vector registers. Matrix tiles follow them.
const XSTATE_BYTES: usize = 2688;

/// The vector registers of a stopped thread, as words.
pub fn vector_registers(tid: Pid) -> nix::Result<Vec<u64>> {
    register_set(tid, NT_X86_XSTATE, XSTATE_BYTES)
        .or_else(|_| register_set(tid, libc::NT_PRFPREG as usize, XSTATE_BYTES))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Registers(#[serde(with = "as_words")] pub libc::user_regs_struct);

impl Registers {
    /// `tid` is stopped, and traced by the calling thread.
    pub fn of(tid: Pid) -> nix::Result<Self> {
        ptrace::getregs(tid).map(Self)
    }

    pub fn general(&self) -> [u64; REGISTER_NAMES.len()] {
        let it = &self.0;
        [
            it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10,
            it.r11, it.r12, it.r13, it.r14, it.r15,
        ]
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.0.rip
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// The call that the thread was blocked in, or has just finished.
    pub fn system_call(&self) -> Option<SystemCall> {
        let it = &self.0;
        (it.orig_rax as i64 >= 0).then_some(SystemCall {
            number: it.orig_rax as i64,
            arguments: [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9],
            result: it.rax as i64,
        })
    }
}

/// Where glibc keeps its `struct pthread`.
pub fn descriptor(thread_pointer: u64, _: impl Fn(u64) -> Option<u64>) -> Range<u64> {
    thread_pointer..thread_pointer.saturating_add(DESCRIPTOR_SIZE)
}

/// The address of the pointer to a thread's table of thread-local blocks.
pub fn tls_table_slot(thread_pointer: u64) -> u64 {
    thread_pointer.saturating_add(8)
}

/// The thread pointer that goes with the `struct pthread` at `descriptor`.
pub fn thread_pointer(descriptor: u64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    word(descriptor).filter(|&itself| itself == descriptor)
}

/// What a signal has interrupted, as its frame has it.
pub struct SignalContext {
    pub instruction_pointer: u64,
    pub registers: [u64; REGISTER_NAMES.len()],
    /// The thread's alternate stack, if it has one.
    pub alternate_stack: Range<u64>,
}

impl SignalContext {
    /// A `ucontext_t` starts with flags, a link and the stack, and then has the general registers.
    pub fn new(words: [u64; 5 + 17]) -> Self {
        use libc::*;
        let order = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
        ];
        Self {
            instruction_pointer: words[5 + REG_RIP as usize],
            registers: order.map(|index| words[5 + index as usize]),
            alternate_stack: words[2]..words[2].saturating_add(words[4]),
        }
    }
}
