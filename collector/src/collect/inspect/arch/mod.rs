//! All that an inspection needs to know of the processor.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
use nix::errno::Errno;
use nix::unistd::Pid;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

const ERESTARTSYS: i64 = -512;

/// A system call that a thread is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
}

impl SystemCall {
    /// It was interrupted: its result is `EINTR`, or one of the kernel's codes for a restart.
    pub fn was_asleep(&self) -> bool {
        self.result == -i64::from(libc::EINTR) || (-516..=ERESTARTSYS).contains(&self.result)
    }
}

/// The first `bytes` of one kind of registers, as words.
fn register_set(tid: Pid, kind: usize, bytes: usize) -> nix::Result<Vec<u64>> {
    let mut words = vec![0u64; bytes.div_ceil(8)];
    let mut room = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: bytes };
    // SAFETY: the kernel writes at most `iov_len` bytes.
    Errno::result(unsafe {
        libc::ptrace(libc::PTRACE_GETREGSET, tid.as_raw(), kind, &raw mut room)
    })?;
    Ok(words)
}
