//! The code that finishes a system call which a stop has cut short.
//!
//! The collector writes a [`Frame`] and some [`Step`]s below the thread's red zone, and lets the
//! thread go on in this code. It makes the steps' calls, and returns to the program with the result
//! that the first call would have had. It needs no help, so the collector may die at any time.
//!
//! ```text
//!   the thread's stack:  Frame | steps | what they point to | red zone | the program's frames
//!                        ^ rsp
//! ```

use std::arch::global_asm;
use std::mem::offset_of;
use std::slice;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Frame {
    /// The program's registers after its call.
    pub stack_pointer: u64,
    pub return_address: u64,
    pub flags: u64,
    pub arguments: [u64; 6],
    /// The address of the present step. The last one is followed by the word [`END`].
    pub step: u64,
    /// What has been transferred. Unless it is 0, this is the result.
    pub done: u64,
    // Only the collector reads the rest, if it stops the thread again.
    /// [`MARK`] plus the address of the code.
    pub mark: u64,
    pub number: u64,
    /// When the call's timeout began, in nanoseconds of the monotonic clock.
    pub began: u64,
    /// Not 0 if the timeout had to start over.
    pub is_put_off: u64,
}

pub const MARK: u64 = u64::from_le_bytes(*b"\0resume\xff");
pub const END: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Step {
    pub number: u64,
    pub arguments: [u64; 6],
    /// [`READ_TIMEOUT`], [`POLL`], or the address of a word to which the result is added.
    pub kind: u64,
    /// For the last kind, the result with which the next step follows.
    pub value: u64,
}

/// A `getsockopt` of a timeout. Less `value` milliseconds, that is the timeout of the next step,
/// which is a [`POLL`].
pub const READ_TIMEOUT: u64 = 0;
/// A `poll` of one descriptor. A timeout ends the call with `value`. So do the events in the word
/// that follows the `pollfd`, if there are any and all have come.
pub const POLL: u64 = 1;

global_asm!(
    ".pushsection .text.heaptrace_resume, \"ax\", @progbits",
    ".p2align 3",
    ".globl heaptrace_resume, heaptrace_resume_returned, heaptrace_resume_end",
    ".hidden heaptrace_resume, heaptrace_resume_returned, heaptrace_resume_end",
    "heaptrace_resume:",
    // So that a thread can be cancelled here: the caller's rsp is at [rsp], its rip at [rsp + 8].
    ".cfi_startproc",
    ".cfi_escape 0x0f, 3, 0x77, {stack_pointer}, 0x06",
    ".cfi_escape 0x10, 16, 2, 0x77, {return_address}",
    "2: add qword ptr [rsp + {step}], {step_size}; mov rcx, [rsp + {step}]",
    "cmp qword ptr [rcx], -1; je 5f",
    "mov rax, [rcx]; mov rdi, [rcx + 8]; mov rsi, [rcx + 16]; mov rdx, [rcx + 24]",
    "mov r10, [rcx + 32]; mov r8, [rcx + 40]; mov r9, [rcx + 48]",
    "syscall",
    "heaptrace_resume_returned:",
    "test rax, rax; js 5f",
    "mov rcx, [rsp + {step}]; mov rdx, [rcx + {kind}]; mov rsi, [rcx + {value}]",
    "cmp rdx, {poll}; jb 3f; je 4f",
    "add [rdx], rax; cmp rax, rsi; je 2b; jmp 5f",

    // r10 points to the timeval. If that is zero, the poll stays without a timeout.
    "3: imul rax, [r10], 1000000; add rax, [r10 + 8]; jz 2b",
    "add rax, 999; xor edx, edx; mov edi, 1000; div rdi",
    "sub rax, rsi; cmovbe rax, [rcx + {step_size} + {value}]; jbe 5f",
    "cmp rax, 0x7fffffff; ja 2b",
    "mov [rcx + {step_size} + 24], rax; jmp 2b",

    // rdi points to the pollfd.
    "4: test rax, rax; mov rax, rsi; jz 5f",
    "mov edx, [rdi + 8]; test edx, edx; jz 2b",
    "and dx, [rdi + 6]; cmp edx, [rdi + 8]; jne 2b",

    "5: mov rcx, [rsp + {done}]; test rcx, rcx; cmovnz rax, rcx",
    "lea rcx, [rsp + {arguments}]; mov rdi, [rcx]; mov rsi, [rcx + 8]; mov rdx, [rcx + 16]",
    "mov r10, [rcx + 24]; mov r8, [rcx + 32]; mov r9, [rcx + 40]",
    // A system call leaves just these values in rcx and r11.
    "mov rcx, [rsp + {return_address}]; mov r11, [rsp + {flags}]",
    ".cfi_register rip, rcx",
    "push r11",
    ".cfi_escape 0x0f, 3, 0x77, {stack_pointer} + 8, 0x06",
    "popfq",
    ".cfi_escape 0x0f, 3, 0x77, {stack_pointer}, 0x06",
    "mov rsp, [rsp + {stack_pointer}]",
    ".cfi_def_cfa rsp, 0",
    "jmp rcx",
    ".cfi_endproc",
    ".p2align 3",
    "heaptrace_resume_end:",
    ".popsection",
    stack_pointer = const offset_of!(Frame, stack_pointer),
    return_address = const offset_of!(Frame, return_address),
    flags = const offset_of!(Frame, flags),
    arguments = const offset_of!(Frame, arguments),
    step = const offset_of!(Frame, step),
    done = const offset_of!(Frame, done),
    step_size = const size_of::<Step>(),
    kind = const offset_of!(Step, kind),
    value = const offset_of!(Step, value),
    poll = const POLL,
);

unsafe extern "C" {
    static heaptrace_resume: u8;
    static heaptrace_resume_returned: u8;
    static heaptrace_resume_end: u8;
}

/// Whole words, which run at any address.
pub fn code() -> &'static [u8] {
    let (start, end) = (&raw const heaptrace_resume, &raw const heaptrace_resume_end);
    // SAFETY: the labels enclose constant bytes.
    unsafe { slice::from_raw_parts(start, end as usize - start as usize) }
}

/// Where in the code a step's system call returns.
pub fn return_offset() -> u64 {
    &raw const heaptrace_resume_returned as u64 - &raw const heaptrace_resume as u64
}
