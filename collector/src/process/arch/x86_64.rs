//! The registers of x86-64, and where glibc keeps a thread's data there.

use std::ops::Range;

use nix::libc::{self, user_regs_struct};
use nix::unistd::Pid;

use super::common::{Registers, SystemCall, register_set};
use crate::process::memory::Memory;

pub const MACHINE: object::elf::Machine = object::elf::EM_X86_64;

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

/// Completes the `kernel`'s general registers of a stopped thread. The words are its vector registers.
pub fn read_registers(tid: Pid, kernel: user_regs_struct) -> nix::Result<(Registers, Vec<u64>)> {
    let vectors = register_set(tid, NT_X86_XSTATE, XSTATE_BYTES)
        .or_else(|_| register_set(tid, libc::NT_PRFPREG as usize, XSTATE_BYTES))?;
    Ok((kernel.into(), vectors))
}

/// The same from the notes of a core. `set` gives the words of a kind of registers.
pub fn registers_in_core(
    general: &[u64],
    set: impl Fn(usize) -> Option<Vec<u64>>,
    _: &dyn Memory,
) -> Option<(Registers, Vec<u64>)> {
    // SAFETY: the structure is nothing but words.
    let kernel =
        unsafe { std::mem::transmute::<[u64; 27], user_regs_struct>(*general.first_chunk()?) };
    let mut vectors =
        set(NT_X86_XSTATE).or_else(|| set(libc::NT_PRFPREG as usize)).unwrap_or_default();
    vectors.truncate(XSTATE_BYTES / 8);
    Some((kernel.into(), vectors))
}

impl From<user_regs_struct> for Registers {
    fn from(it: user_regs_struct) -> Self {
        let general = [
            it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10,
            it.r11, it.r12, it.r13, it.r14, it.r15,
        ];
        let (number, result) = (it.orig_rax as i64, it.rax as i64);
        let arguments = [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9];
        let system_call = (number >= 0).then_some(SystemCall { number, arguments, result });
        Self { general, instruction_pointer: it.rip, thread_pointer: it.fs_base, system_call }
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

/// The registers that a signal has interrupted, and the thread's alternate stack if it has one.
/// `words` start a `ucontext_t`: flags, a link, the stack, and then the general registers.
pub fn signal_context(words: [u64; 5 + 17]) -> (Registers, Range<u64>) {
    use libc::*;
    let order = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    let value = |index: i32| words[5 + index as usize];
    let (general, instruction_pointer) = (order.map(value), value(REG_RIP));
    let stack = words[2]..words[2].saturating_add(words[4]);
    (Registers { general, instruction_pointer, ..Registers::default() }, stack)
}
