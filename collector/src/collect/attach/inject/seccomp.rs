//! Finds out whether a sandbox would kill the program for a system call of ours.

use anyhow::{Result, bail};
use heaptrace_shared::seccomp::survives;

use super::thread::Stopped;
use crate::system::procfs::Status;

macro_rules! calls {
    ($($name:ident $($argument:expr)?,)*) => {
        &[$((stringify!($name), libc::$name, 0 $(+ $argument)?),)*]
    };
}

/// What the stub, the loader and the library call, with a first argument where filters look at it.
const CALLS: &[(&str, i64, i32)] = calls![
    SYS_socket libc::AF_UNIX, SYS_connect, SYS_getsockopt, SYS_sendmsg, SYS_memfd_create,
    SYS_ftruncate, SYS_fcntl, SYS_flock, SYS_prlimit64, SYS_mmap, SYS_munmap, SYS_mremap,
    SYS_mprotect, SYS_madvise, SYS_openat, SYS_read, SYS_newfstatat, SYS_close, SYS_readlinkat,
    SYS_getcwd, SYS_futex, SYS_rt_sigprocmask, SYS_rt_sigpending, SYS_rt_sigaction, SYS_getpid,
    SYS_getppid, SYS_gettid, SYS_geteuid, SYS_kill, SYS_tgkill, SYS_prctl libc::PR_GET_NAME,
];

pub fn check(thread: &Stopped) -> Result<()> {
    let (Some(theirs), Some(ours)) = (Status::of(thread.id), Status::of(std::process::id())) else {
        return Ok(());
    };
    let sandbox = |status: &Status| (status.number("Seccomp"), status.number("Seccomp_filters"));
    // The same sandbox as ours is a container's, which does not kill for such calls.
    if sandbox(&theirs) <= sandbox(&ours) {
        return Ok(());
    }
    let Ok(filters) = thread.filters() else {
        bail!(
            "its seccomp sandbox might kill it for our system calls; as root outside any \
             sandbox, heaptrace can check that"
        )
    };
    for &(name, number, argument) in CALLS {
        if !filters.iter().all(|filter| survives(filter, number, argument)) {
            bail!(
                "its seccomp sandbox would kill it for calling {}; allow that call, or start it \
                 under `heaptrace run`",
                name.trim_start_matches("SYS_")
            );
        }
    }
    Ok(())
}
