use std::ops::Range;

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::{ERESTARTSYS, SystemCall, register_set};
use crate::collect::inspect::ProcessCopy;

/// What whoever takes a heap graph must be told.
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
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// The system calls that wait like `epoll_wait`, for a number of milliseconds.
pub const EPOLL_WAITS: [i64; 2] = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait];

/// glibc's `struct pthread` is no larger.
const DESCRIPTOR_SIZE: u64 = 2432;
/// Where it has the kernel's id for the thread.
pub const DESCRIPTOR_TID: u64 = 0x2d0;

/// Where the `ucontext_t` lies, above the stack pointer that a signal handler would return with.
pub const SIGNAL_CONTEXT: u64 = 0;
const MACHINE_CONTEXT: u64 = std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64;
const VECTORS: u64 = std::mem::offset_of!(libc::mcontext_t, fpregs) as u64;
/// The state of the vector registers has so many bytes, or says at the end of those how many.
const LEGACY_BYTES: u64 = 512;
const EXTENSION_MARK: (u64, u32) = (464, 0x4650_5853);
/// Stands for the number of a call that has returned.
const SOME_CALL: u64 = i64::MAX as u64;

const NT_X86_XSTATE: usize = 0x202;
/// Enough for all vector registers. Matrix tiles follow them.
const XSTATE_BYTES: usize = 2688;

#[derive(Clone)]
pub struct Registers {
    kernel: libc::user_regs_struct,
    /// The vector registers, as words.
    pub vectors: Vec<u64>,
}

impl Registers {
    /// `tid` is stopped, and traced by the calling thread.
    pub fn of(tid: Pid) -> nix::Result<Self> {
        let vectors = register_set(tid, NT_X86_XSTATE, XSTATE_BYTES)
            .or_else(|_| register_set(tid, libc::NT_PRFPREG as usize, XSTATE_BYTES))?;
        Ok(Self { kernel: ptrace::getregs(tid)?, vectors })
    }

    /// The thread's registers as a signal with `SA_RESTART` has saved them, in a `ucontext_t`.
    pub fn before_signal(&self, context: u64, copy: &ProcessCopy) -> Option<Self> {
        let (machine, mut it) = (context.checked_add(MACHINE_CONTEXT)?, self.kernel);
        let saved = copy.memory.words(machine..machine.checked_add(VECTORS)?).map(|it| it.1);
        [
            it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15, it.rdi, it.rsi, it.rbp,
            it.rbx, it.rdx, it.rax, it.rcx, it.rsp, it.rip,
        ] = *Vec::from_iter(saved).first_chunk()?;
        // `syscall` leaves the address that follows it in rcx.
        (it.orig_rax, it.rax) = match it.rcx.wrapping_sub(it.rip) {
            0 => (SOME_CALL, it.rax),
            2 => (it.rax, ERESTARTSYS as u64),
            _ => (u64::MAX, it.rax),
        };
        let state = copy.memory.word(machine + VECTORS)?;
        let mark = state.checked_add(EXTENSION_MARK.0).and_then(|at| copy.memory.word(at));
        let bytes = mark.filter(|&mark| mark as u32 == EXTENSION_MARK.1).map(|mark| mark >> 32);
        let end = state.saturating_add(bytes.unwrap_or(LEGACY_BYTES).min(XSTATE_BYTES as u64));
        Some(Self { kernel: it, vectors: copy.memory.words(state..end).map(|it| it.1).collect() })
    }

    pub fn general(&self) -> [u64; REGISTER_NAMES.len()] {
        let it = &self.kernel;
        [
            it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10,
            it.r11, it.r12, it.r13, it.r14, it.r15,
        ]
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.kernel.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.kernel.rsp
    }

    pub fn thread_pointer(&self) -> u64 {
        self.kernel.fs_base
    }

    pub fn system_call(&self) -> Option<SystemCall> {
        let it = &self.kernel;
        (it.orig_rax as i64 >= 0).then_some(SystemCall {
            number: it.orig_rax as i64,
            arguments: [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9],
            result: it.rax as i64,
        })
    }

    /// The call, if [`Self::set_result`] can make it start again.
    pub fn mendable_call(&self) -> Option<SystemCall> {
        self.system_call()
    }

    /// Changes what the thread's system call returns.
    pub fn set_result(&self, tid: Pid, result: i64) -> nix::Result<()> {
        ptrace::setregs(tid, libc::user_regs_struct { rax: result as u64, ..self.kernel })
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

/// The thread pointer of the thread, living or not, whose stack mapping ends at `end`.
pub fn thread_pointer_below(end: u64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let points_to_itself = |&at: &u64| word(at) == Some(at) && word(at + 16) == Some(at);
    (end.saturating_sub(8192)..end).step_by(32).find(points_to_itself)
}
