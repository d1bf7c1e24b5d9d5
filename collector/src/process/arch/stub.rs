//! The code with which a thread of another process calls a function for us, on x86-64.
//!
//! It does its job and puts the thread back as it was, all by itself. The one step that changes the
//! program is setting the registers, so we may die at any time.
//!
//! ```text
//!   the thread's stack:  strings | Frame ... saved registers | red zone | the program's frames
//!                        ^ rsp     ^ rbx
//! ```
//!
//! The job runs on a stack of its own, with signals blocked. Vector registers and `errno` are kept.

use std::arch::global_asm;
use std::mem::offset_of;
use std::slice;

use anyhow::{Result, ensure};
use nix::libc::{self, user_regs_struct};

use super::common::{
    ERESTART_RESTARTBLOCK, ERESTARTNOHAND, ERESTARTNOINTR, ERESTARTSYS, Registers,
};
use super::x86_64::RED_ZONE;
use crate::process::procfs::Status;

const STACK_BYTES: usize = 256 << 10;
const SYSCALL_LENGTH: u64 = 2;
const DIRECTION_FLAG: u64 = 1 << 10;

/// What the stub does. Each field is an address in the program unless it says otherwise.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Job {
    /// Called with `arguments`. If 0, it is the symbol `name` of the library at `path`.
    pub function: u64,
    pub arguments: [u64; 3],
    pub path: u64,
    pub name: u64,
    /// A number.
    pub open_flags: u64,
    /// A mutex to hold meanwhile, or 0; and until when to wait for it.
    pub lock: u64,
    pub deadline: [u64; 2],
    pub mail: u64,
    /// Two numbers: how much text fits after the mail, and what marks it as this job's.
    pub text_room: u64,
    pub ticket: u64,
    pub errno_location: u64,
    pub timedlock: u64,
    pub unlock: u64,
    pub dlopen: u64,
    pub dlsym: u64,
    /// May be 0.
    pub dlerror: u64,
}

/// What the stub leaves in the mailbox. The loader's error message follows it.
#[repr(C)]
pub struct Mail {
    /// Written last.
    pub ticket: u64,
    pub progress: u64,
    pub result: i64,
}

/// The step that the stub got to.
pub enum Progress {
    Mapping,
    Locking,
    Loading,
    Called,
}

#[derive(Default)]
#[repr(C)]
struct Frame {
    job: Job,
    /// The signals to block, and later the pending ones.
    signals: u64,
    own_mask: u64,
    action: [u64; 4],
    /// A pending signal whose handler lacks this flag interrupts the system call.
    restart_flag: u64,
    interrupted_rax: u64,
    interrupted_rip: u64,
    // In the order in which they are popped.
    others: [u64; 14],
    rax: u64,
    flags: u64,
    rip: u64,
}

global_asm!(
    ".pushsection .rodata",
    ".p2align 3",
    ".globl heaptrace_stub, heaptrace_stub_end",
    ".hidden heaptrace_stub, heaptrace_stub_end",
    "heaptrace_stub:",
    "mov eax, {sigprocmask}; mov edi, {setmask}; lea rsi, [rbx + {signals}]",
    "xor edx, edx; mov r10d, 8; syscall",
    "mov r12, rsp",
    "mov r13, [rbx + {mail}]",
    "and qword ptr [r13 + {progress}], 0",
    "mov eax, {mmap}; xor edi, edi; mov esi, {stack}; mov edx, {read_write}",
    "mov r10d, {private}; or r8, -1; xor r9d, r9d; syscall",
    "test rax, rax; js 7f",
    "mov r14, rax",
    "or eax, -1; or edx, -1; xsave64 [r14]; fninit",
    "lea rsp, [r14 + {stack}]",
    "call [rbx + {errno_location}]; mov r15, rax; mov ebp, [rax]",

    "mov byte ptr [r13 + {progress}], {locking}",
    "mov rdi, [rbx + {lock}]; test rdi, rdi; jz 2f",
    "lea rsi, [rbx + {deadline}]; call [rbx + {timedlock}]; test eax, eax; jnz 6f",
    "2: mov rax, [rbx + {function}]; test rax, rax; jnz 4f",
    "mov byte ptr [r13 + {progress}], {loading}",
    "mov rdi, [rbx + {path}]; mov esi, [rbx + {open_flags}]; call [rbx + {dlopen}]",
    "test rax, rax; jz 3f",
    "mov rdi, rax; mov rsi, [rbx + {name}]; call [rbx + {dlsym}]; test rax, rax; jnz 4f",
    "3: mov rax, [rbx + {dlerror}]; test rax, rax; jz 5f",
    "call rax; test rax, rax; jz 5f",
    "mov rsi, rax; lea rdi, [r13 + {text}]; mov ecx, [rbx + {text_room}]",
    "32: lodsb; stosb; test al, al; loopne 32b",
    "jmp 5f",
    "4: mov rdi, [rbx + {arguments}]; mov rsi, [rbx + {arguments} + 8]",
    "mov rdx, [rbx + {arguments} + 16]; call rax",
    "mov [r13 + {result}], rax; mov byte ptr [r13 + {progress}], {called}",
    "5: mov rdi, [rbx + {lock}]; test rdi, rdi; jz 6f",
    "call [rbx + {unlock}]",

    "6: mov [r15], ebp; mov rsp, r12",
    "or eax, -1; or edx, -1; xrstor64 [r14]",
    "mov eax, {munmap}; mov rdi, r14; mov esi, {stack}; syscall",
    "7: mov rax, [rbx + {ticket}]; mov [r13], rax",

    // A signal that came meanwhile interrupts the system call, if it would have without us.
    "mov eax, {sigpending}; lea rdi, [rbx + {signals}]; mov esi, 8; mov r10d, esi; syscall",
    "mov rbp, [rbx + {own_mask}]; not rbp; and rbp, [rdi]",
    "8: bsf rdi, rbp; jz 9f",
    "btr rbp, rdi; inc edi",
    "mov eax, {sigaction}; xor esi, esi; lea rdx, [rbx + {action}]; syscall",
    "cmp qword ptr [rdx], {ignore}; jbe 8b",
    "mov eax, [rbx + {restart_flag}]; test [rdx + 8], eax; jnz 8b",
    "push [rbx + {interrupted_rax}]; pop [rbx + {saved_rax}]",
    "push [rbx + {interrupted_rip}]; pop [rbx + {saved_rip}]",
    "9: mov eax, {sigprocmask}; mov edi, {setmask}; lea rsi, [rbx + {own_mask}]",
    "xor edx, edx; syscall",

    "lea rsp, [rbx + {others}]",
    "pop r15; pop r14; pop r13; pop r12; pop r11; pop rbp; pop rbx; pop rcx",
    "pop rdx; pop rdi; pop rsi; pop r10; pop r8; pop r9; pop rax; popfq",
    "ret {red_zone}",
    ".p2align 3",
    "heaptrace_stub_end:",
    ".popsection",
    function = const offset_of!(Job, function),
    arguments = const offset_of!(Job, arguments),
    path = const offset_of!(Job, path),
    name = const offset_of!(Job, name),
    open_flags = const offset_of!(Job, open_flags),
    lock = const offset_of!(Job, lock),
    deadline = const offset_of!(Job, deadline),
    mail = const offset_of!(Job, mail),
    text_room = const offset_of!(Job, text_room),
    ticket = const offset_of!(Job, ticket),
    errno_location = const offset_of!(Job, errno_location),
    timedlock = const offset_of!(Job, timedlock),
    unlock = const offset_of!(Job, unlock),
    dlopen = const offset_of!(Job, dlopen),
    dlsym = const offset_of!(Job, dlsym),
    dlerror = const offset_of!(Job, dlerror),
    signals = const offset_of!(Frame, signals),
    own_mask = const offset_of!(Frame, own_mask),
    action = const offset_of!(Frame, action),
    restart_flag = const offset_of!(Frame, restart_flag),
    interrupted_rax = const offset_of!(Frame, interrupted_rax),
    interrupted_rip = const offset_of!(Frame, interrupted_rip),
    others = const offset_of!(Frame, others),
    saved_rax = const offset_of!(Frame, rax),
    saved_rip = const offset_of!(Frame, rip),
    progress = const offset_of!(Mail, progress),
    result = const offset_of!(Mail, result),
    text = const size_of::<Mail>(),
    locking = const Progress::Locking as u8,
    loading = const Progress::Loading as u8,
    called = const Progress::Called as u8,
    stack = const STACK_BYTES,
    red_zone = const RED_ZONE,
    read_write = const libc::PROT_READ | libc::PROT_WRITE,
    private = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    setmask = const libc::SIG_SETMASK,
    ignore = const libc::SIG_IGN,
    mmap = const libc::SYS_mmap,
    munmap = const libc::SYS_munmap,
    sigaction = const libc::SYS_rt_sigaction,
    sigpending = const libc::SYS_rt_sigpending,
    sigprocmask = const libc::SYS_rt_sigprocmask,
);

/// Whole words, which run at any address.
pub fn code() -> &'static [u8] {
    unsafe extern "C" {
        static heaptrace_stub: u8;
        static heaptrace_stub_end: u8;
    }
    let (start, end) = (&raw const heaptrace_stub, &raw const heaptrace_stub_end);
    // SAFETY: the labels enclose constant bytes.
    unsafe { slice::from_raw_parts(start, end as usize - start as usize) }
}

/// What to write to a thread's stack, below its red zone, to send it to the stub.
pub struct Diversion {
    own: user_regs_struct,
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Diversion {
    pub fn new(own: user_regs_struct) -> Self {
        let address = own.rsp.wrapping_sub(RED_ZONE + size_of::<Frame>() as u64);
        Self { own, address, bytes: Vec::new() }
    }

    /// Returns where the thread will find the text, with a zero after it.
    pub fn push(&mut self, text: &str) -> u64 {
        let padded = [text.as_bytes(), &[0; 8][text.len() % 8..]].concat();
        self.address = self.address.wrapping_sub(padded.len() as u64);
        self.bytes.splice(..0, padded);
        self.address
    }

    /// Adds the job, and returns the registers that start it. `signals` are blocked during the job,
    /// and those of `own_mask` after it.
    pub fn finish(
        &mut self,
        job: Job,
        stub_address: u64,
        own_mask: u64,
        signals: u64,
    ) -> user_regs_struct {
        let (own, frame_address) = (self.own, self.address.wrapping_add(self.bytes.len() as u64));
        let mut frame = Frame {
            job,
            own_mask,
            signals,
            interrupted_rax: own.rax,
            interrupted_rip: own.rip,
            others: [
                own.r15, own.r14, own.r13, own.r12, own.r11, own.rbp, own.rbx, own.rcx, own.rdx,
                own.rdi, own.rsi, own.r10, own.r8, own.r9,
            ],
            rax: own.rax,
            flags: own.eflags,
            rip: own.rip,
            ..Frame::default()
        };
        // The kernel would start the system call again. Now the stub has to.
        if let Some(call) = Registers::from(own).system_call
            && (call.was_blocked() || call.result == ERESTARTNOINTR)
        {
            (frame.rax, frame.rip) = (own.orig_rax, own.rip - SYSCALL_LENGTH);
            frame.interrupted_rax = -libc::EINTR as u64;
            match call.result {
                ERESTARTSYS => frame.restart_flag = libc::SA_RESTART as u64,
                ERESTART_RESTARTBLOCK => frame.rax = libc::SYS_restart_syscall as u64,
                ERESTARTNOHAND => {}
                _ => (frame.interrupted_rax, frame.interrupted_rip) = (frame.rax, frame.rip),
            }
        }
        // SAFETY: a Frame is nothing but words.
        let frame = unsafe { slice::from_raw_parts((&raw const frame).cast(), size_of::<Frame>()) };
        self.bytes.extend_from_slice(frame);
        user_regs_struct {
            rip: stub_address,
            rsp: self.address,
            rbx: frame_address,
            rax: 0,
            orig_rax: u64::MAX,
            eflags: own.eflags & !DIRECTION_FLAG,
            ..own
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
