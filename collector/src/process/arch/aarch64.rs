//! The registers of aarch64, and where glibc keeps a thread's data there.

use std::ops::Range;

use nix::libc::{self, user_regs_struct};
use nix::unistd::Pid;

use super::common::{ERESTARTSYS, Registers, SystemCall, register_set};
use crate::process::memory::{LiveMemory, Memory};

pub const MACHINE: object::elf::Machine = object::elf::EM_AARCH64;

/// A warning for the user who takes a heap graph on this processor.
pub const CAVEAT: Option<&str> = Some(
    "heap graphs are experimental on aarch64: the regular tests can't take any, and each stop \
     makes calls such as epoll_wait fail with EINTR, as under a debugger",
);

/// The general registers, by their DWARF numbers.
pub const REGISTER_NAMES: [&str; 32] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
    "x28", "x29", "x30", "sp",
];
pub const STACK_POINTER: usize = 31;
pub const FRAME_POINTER: usize = 29;
/// The registers that a function must leave as it found them.
pub const CALLEE_SAVED: [usize; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
/// How far below its stack pointer a function may keep data.
pub const RED_ZONE: u64 = 0;
/// The bits of a word that an address takes. A program may keep a tag in the others.
pub const ADDRESS_BITS: u32 = 48;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

/// The sizes that glibc's `struct pthread` may have. It ends at the thread pointer.
const DESCRIPTOR_SIZES: Range<u64> = 0x600..0xa00;
/// Where it has the kernel's id for the thread.
pub const DESCRIPTOR_TID: u64 = 0xd0;
/// Where it has the values of the first keys, and a pointer to those.
const FIRST_KEYS: u64 = 0x110;
const KEYS: u64 = 0x310;
/// The thread pointer's two words, which the thread-local variables follow.
const CONTROL_BLOCK: u64 = 16;
/// With more of those, the stack of an ended thread is not recognised.
const MOST_THREAD_LOCALS: u64 = 64 << 10;

const NT_ARM_TLS: usize = 0x401;
const VECTOR_BYTES: usize = 32 * 16;
/// `svc 0`
const SYSTEM_CALL: u32 = 0xd400_0001;

/// Completes the `kernel`'s general registers of a stopped thread. The words are its vector registers.
pub fn read_registers(tid: Pid, kernel: user_regs_struct) -> nix::Result<(Registers, Vec<u64>)> {
    let pointer = register_set(tid, NT_ARM_TLS, 8)?[0];
    let registers = complete(&kernel, pointer, &LiveMemory(tid.as_raw() as u32));
    Ok((registers, register_set(tid, libc::NT_PRFPREG as usize, VECTOR_BYTES)?))
}

/// The same from the notes of a core. `set` gives the words of a kind of registers.
pub fn registers_in_core(
    general: &[u64],
    set: impl Fn(usize) -> Option<Vec<u64>>,
    memory: &dyn Memory,
) -> Option<(Registers, Vec<u64>)> {
    let (&regs, rest) = general.split_first_chunk()?;
    let &[sp, pc, pstate] = rest.first_chunk()?;
    let pointer = set(NT_ARM_TLS).and_then(|it| it.first().copied()).unwrap_or(0);
    let mut vectors = set(libc::NT_PRFPREG as usize).unwrap_or_default();
    vectors.truncate(VECTOR_BYTES / 8);
    Some((complete(&user_regs_struct { regs, sp, pc, pstate }, pointer, memory), vectors))
}

fn complete(kernel: &user_regs_struct, thread_pointer: u64, memory: &dyn Memory) -> Registers {
    Registers {
        general: std::array::from_fn(|index| *kernel.regs.get(index).unwrap_or(&kernel.sp)),
        instruction_pointer: kernel.pc,
        thread_pointer,
        system_call: system_call(kernel, memory),
    }
}

/// By the time of the stop the kernel has forgotten the call, and has moved the thread back to the
/// instruction if it is to start again.
fn system_call(it: &user_regs_struct, memory: &dyn Memory) -> Option<SystemCall> {
    let is_call = |address: u64| memory.value(address) == Some(SYSTEM_CALL);
    let result = match is_call(it.pc) {
        true => ERESTARTSYS,
        false => is_call(it.pc.wrapping_sub(4)).then_some(it.regs[0] as i64)?,
    };
    Some(SystemCall { number: it.regs[8] as i64, arguments: *it.regs.first_chunk()?, result })
}

/// Where glibc keeps its `struct pthread`, and the pointer to the thread-local blocks.
pub fn descriptor(thread_pointer: u64, word: impl Fn(u64) -> Option<u64>) -> Range<u64> {
    let mut starts = DESCRIPTOR_SIZES.step_by(16).filter_map(|it| thread_pointer.checked_sub(it));
    let start = starts.find(|start| word(start + KEYS) == Some(start + FIRST_KEYS));
    start.unwrap_or(thread_pointer)..thread_pointer.saturating_add(CONTROL_BLOCK)
}

/// The address of the pointer to a thread's table of thread-local blocks.
pub fn tls_table_slot(thread_pointer: u64) -> u64 {
    thread_pointer
}

/// The thread pointer that goes with the `struct pthread` at `descriptor`.
pub fn thread_pointer(descriptor: u64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let first_block = |at: u64| word(word(tls_table_slot(at))?.checked_add(16)?);
    DESCRIPTOR_SIZES.step_by(16).map(|size| descriptor + size).find(|&at| {
        first_block(at)
            .is_some_and(|it| (at + CONTROL_BLOCK..at + MOST_THREAD_LOCALS).contains(&it))
    })
}
