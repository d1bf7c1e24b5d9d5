//! A program may forbid itself system calls, on pain of death. The library reads each seccomp
//! filter as it is installed, and gives up whatever would then kill the program.

use std::ffi::{c_int, c_long};
use std::slice;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::layout::{ExecNews, gate};
use heaptrace_shared::program::Obstacle;
use heaptrace_shared::seccomp::survives;
use libc::sock_fprog;

use super::{header, identity, is_own_image, session};
use crate::sys;

/// What the library may still do, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowed {
    Everything,
    /// Recording this process image, but not following a `fork` or an `exec`.
    Recording,
    /// Not one system call, nor reading the clock.
    Nothing,
}

/// Children inherit it, as they do the filter.
static ALLOWED: AtomicU8 = AtomicU8::new(Allowed::Everything as u8);

pub fn allows(wanted: Allowed) -> bool {
    ALLOWED.load(Relaxed) <= wanted as u8
}

/// The system calls that recording makes, each with a typical first argument.
const RECORDING: &[(c_long, c_int)] = &[
    (libc::SYS_futex, 0),
    (libc::SYS_getpid, 0),
    (libc::SYS_gettid, 0),
    (libc::SYS_kill, 0),
    (libc::SYS_mmap, 0),
    (libc::SYS_mprotect, 0),
    (libc::SYS_mremap, 0),
    (libc::SYS_munmap, 0),
    (libc::SYS_prctl, libc::PR_GET_NAME),
    (libc::SYS_readlinkat, libc::AT_FDCWD),
    (libc::SYS_getcwd, 0),
    (libc::SYS_rt_sigprocmask, libc::SIG_SETMASK),
    (libc::SYS_rt_sigprocmask, -1),
    (libc::SYS_sigaltstack, 0),
    (libc::SYS_tgkill, 0),
];

/// The same for connecting, for judging a program and for halting threads at the exit, less those
/// that loading any program takes.
const FOLLOWING: &[(c_long, c_int)] = &[
    (libc::SYS_connect, 3),
    (libc::SYS_fcntl, 3),
    (libc::SYS_flock, 3),
    (libc::SYS_ftruncate, 3),
    (libc::SYS_geteuid, 0),
    (libc::SYS_getppid, 0),
    (libc::SYS_getsockopt, 3),
    (libc::SYS_getxattr, 0),
    (libc::SYS_madvise, 0),
    (libc::SYS_memfd_create, 0),
    (libc::SYS_prctl, libc::PR_SET_PTRACER),
    (libc::SYS_prlimit64, 0),
    (libc::SYS_rt_sigaction, 33),
    (libc::SYS_sendmsg, 3),
    (libc::SYS_socket, libc::AF_UNIX),
    (libc::SYS_statfs, 0),
];

/// What is left once the filter at this address is in force.
pub fn under_filter(address: usize) -> Allowed {
    // Libraries pass a null pointer, to see what the kernel supports.
    if !sys::is_readable(address) {
        return Allowed::Everything;
    }
    // SAFETY: the program passes it to the kernel as a filter.
    let filter = unsafe {
        let sock_fprog { len, filter } = *(address as *const sock_fprog);
        if filter.is_null() { &[] } else { slice::from_raw_parts(filter, len.into()) }
    };
    let survives = |&(number, argument): &(c_long, c_int)| survives(filter, number, argument);
    match (RECORDING.iter().all(survives), FOLLOWING.iter().all(survives)) {
        (true, true) => Allowed::Everything,
        (true, false) => Allowed::Recording,
        (false, _) => Allowed::Nothing,
    }
}

/// Makes the program's `call`, which leaves only what `judge` says unless it returns an error.
pub fn restrict(judge: impl FnOnce() -> Allowed, call: impl FnOnce() -> c_long) -> c_long {
    let Some(session) = session().filter(|_| allows(Allowed::Recording) && is_own_image()) else {
        return call();
    };
    let (left, pid, stamp) = (judge(), sys::pid(), session.clock.cut());
    let result = call();
    if result >= 0 && ALLOWED.fetch_max(left as u8, Relaxed) < left as u8 {
        let mut obstacle = Obstacle::ChildrenSandboxed;
        if left == Allowed::Nothing {
            header().gate.0.store(gate::OFF, Relaxed);
            obstacle = Obstacle::Sandboxed;
        }
        let news = ExecNews { stamp, pid, failed: false, obstacle: Some(obstacle) };
        header().post(news, identity().executable().to_bytes());
    }
    result
}

/// Ending a pause takes a new connection, which the sandbox forbids.
pub fn stay_paused() {
    if header().gate.0.compare_exchange(gate::WAKING, gate::PAUSED, Relaxed, Relaxed).is_ok() {
        let obstacle = Some(Obstacle::Sandboxed);
        let news = ExecNews { stamp: 0, pid: 0, failed: false, obstacle };
        header().post(news, identity().executable().to_bytes());
    }
}
