//! What is alike on all processors: a thread's system call, and how its registers are read.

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

/// A system call that a thread is in.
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

/// Sends the kernel's structure of general registers through serde.
pub(super) mod as_words {
    use nix::libc::user_regs_struct;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    type Words = [u64; size_of::<user_regs_struct>() / 8];

    pub fn serialize<S: Serializer>(it: &user_regs_struct, to: S) -> Result<S::Ok, S::Error> {
        // SAFETY: it is nothing but words.
        to.collect_seq(unsafe { std::mem::transmute::<user_regs_struct, Words>(*it) })
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<user_regs_struct, D::Error> {
        let words = Words::try_from(Vec::deserialize(from)?);
        let words = words.map_err(|_| D::Error::custom("wrong number of registers"))?;
        // SAFETY: it is nothing but words.
        Ok(unsafe { std::mem::transmute::<Words, user_regs_struct>(words) })
    }
}
