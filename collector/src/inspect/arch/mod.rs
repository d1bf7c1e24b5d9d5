//! All that an inspection needs to know of the processor.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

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
        self.result == -i64::from(libc::EINTR) || (-516..=-512).contains(&self.result)
    }
}
