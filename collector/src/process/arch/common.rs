//! What is alike on all processors: a stopped thread's registers and its system call.

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

// How the kernel marks a call that it will start again. The program never sees these.
/// Unless a handler without `SA_RESTART` runs first.
pub const ERESTARTSYS: i64 = -512;
/// Whatever happens.
pub const ERESTARTNOINTR: i64 = -513;
/// Unless any handler runs first.
pub const ERESTARTNOHAND: i64 = -514;
/// The same, through `restart_syscall`, which knows the time that is left.
pub const ERESTART_RESTARTBLOCK: i64 = -516;

/// By their DWARF numbers.
pub type GeneralRegisters = [u64; if cfg!(target_arch = "x86_64") { 16 } else { 32 }];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Registers {
    pub general: GeneralRegisters,
    pub instruction_pointer: u64,
    pub thread_pointer: u64,
    /// The call that the thread was blocked in, or has just finished.
    pub system_call: Option<SystemCall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
}

impl SystemCall {
    /// It was interrupted while it waited, and the kernel would start it again.
    pub fn was_blocked(&self) -> bool {
        [ERESTARTSYS, ERESTARTNOHAND, ERESTART_RESTARTBLOCK].contains(&self.result)
    }

    /// It was interrupted: its result is `EINTR`, or one of the kernel's codes for a restart.
    pub fn was_asleep(&self) -> bool {
        self.result == -i64::from(libc::EINTR)
            || (ERESTART_RESTARTBLOCK..=ERESTARTSYS).contains(&self.result)
    }
}

/// The first `bytes` of one kind of registers, as words.
pub(super) fn register_set(tid: Pid, kind: usize, bytes: usize) -> nix::Result<Vec<u64>> {
    let mut words = vec![0u64; bytes.div_ceil(8)];
    let mut vector = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: bytes };
    // SAFETY: the kernel writes at most `iov_len` bytes.
    Errno::result(unsafe {
        libc::ptrace(libc::PTRACE_GETREGSET, tid.as_raw(), kind, &raw mut vector)
    })?;
    Ok(words)
}
