//! A stopped thread's registers, and what they say of the system call that it was in.

use anyhow::{Result, ensure};

use crate::system::procfs::Status;

/// By their DWARF numbers.
pub type FrameRegisters = [u64; 17];
pub const STACK_POINTER: usize = 7;
pub const RETURN_ADDRESS: usize = 16;

// How the kernel marks a call that it will start again. The program never sees these.
/// Unless a handler without `SA_RESTART` runs first.
pub(super) const ERESTARTSYS: i64 = -512;
/// Whatever happens.
pub(super) const ERESTARTNOINTR: i64 = -513;
/// Unless any handler runs first.
pub(super) const ERESTARTNOHAND: i64 = -514;
/// The same, through `restart_syscall`, which knows the time that is left.
pub(super) const ERESTART_RESTARTBLOCK: i64 = -516;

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

    /// `epoll_wait` and a few others fail with `EINTR` after any stop. This makes them start again
    /// unless a handler runs, and returns whether there was such a call.
    pub fn take_back_interruption(&mut self) -> bool {
        let interrupted = self.system_call().is_some_and(|call| {
            call.result == -i64::from(libc::EINTR) && call.number != libc::SYS_close
        });
        if interrupted {
            self.0.rax = ERESTARTNOHAND as u64;
        }
        interrupted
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
