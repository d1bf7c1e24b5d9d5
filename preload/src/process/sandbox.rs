//! A program may forbid itself system calls, on pain of death. The library reads each seccomp
//! filter as it is installed, and gives up whatever would then kill the program.

use std::ffi::c_long;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use heaptrace_shared::layout::mode;
use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;
use heaptrace_shared::seccomp::{EXITING, FOLLOWING, IDENTIFYING, RECORDING, Verdict, verdict};
use libc::{sock_filter, sock_fprog};

use super::{header, identity, is_own_image, session};
use crate::exclusive::exclusive;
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

static HAS_ADDED_FILTER: AtomicBool = AtomicBool::new(false);

/// Whether the kernel may be asked to copy the process's own memory.
pub fn allows_copy() -> bool {
    header().may_copy.load(Relaxed) != 0 && !HAS_ADDED_FILTER.load(Relaxed)
}

static FORBIDS_EXIT_WAIT: AtomicBool = AtomicBool::new(false);

pub fn allows_exit_wait() -> bool {
    allows(Allowed::Recording) && !FORBIDS_EXIT_WAIT.load(Relaxed)
}

static FORBIDS_FILES: AtomicBool = AtomicBool::new(false);

/// Whether the files of modules may be looked at.
pub fn allows_files() -> bool {
    allows(Allowed::Recording) && !FORBIDS_FILES.load(Relaxed)
}

/// What is left once the filter at this address is in force.
pub fn under_filter(address: usize) -> Allowed {
    // Libraries pass a null pointer, to see what the kernel supports.
    let Some(filter) = filter_at(address) else { return Allowed::Everything };
    // Judging a filter takes more stack than the thread may have.
    let [recording, following, exiting, identifying] = exclusive(|_| {
        [RECORDING, FOLLOWING, EXITING, IDENTIFYING]
            .map(|calls| calls.iter().all(|call| verdict(filter, call) != Verdict::MayKill))
    });
    FORBIDS_EXIT_WAIT.fetch_or(!exiting, Relaxed);
    FORBIDS_FILES.fetch_or(!identifying, Relaxed);
    match (recording, following) {
        (true, true) => Allowed::Everything,
        (true, false) => Allowed::Recording,
        (false, _) => Allowed::Nothing,
    }
}

/// `None` if it can't be read, and so the kernel will refuse it.
fn filter_at(address: usize) -> Option<&'static [sock_filter]> {
    let is_readable = |start: usize, length: usize| {
        (start..start.saturating_add(length)).step_by(8).all(sys::is_readable)
    };
    is_readable(address, size_of::<sock_fprog>()).then_some(())?;
    // SAFETY: each part is seen to be readable, and the program passes it to the kernel as a filter.
    unsafe {
        let sock_fprog { len, filter } = (address as *const sock_fprog).read_unaligned();
        (len > 0 && is_readable(filter as usize, usize::from(len) * size_of::<sock_filter>()))
            .then(|| slice::from_raw_parts(filter, len.into()))
    }
}

/// Makes the program's `call`, which leaves only what `judge` says unless it returns an error.
pub fn restrict(judge: impl FnOnce() -> Allowed, call: impl FnOnce() -> c_long) -> c_long {
    HAS_ADDED_FILTER.store(true, Relaxed);
    let Some(session) = session().filter(|_| allows(Allowed::Recording) && is_own_image()) else {
        return call();
    };
    let (left, pid, stamp) = (judge(), sys::pid(), session.clock.now());
    let result = call();
    if result >= 0 && ALLOWED.fetch_max(left as u8, Relaxed) < left as u8 {
        let mut obstacle = Obstacle::ChildrenSandboxed;
        if left == Allowed::Nothing {
            header().mode.0.store(mode::OFF, Relaxed);
            obstacle = Obstacle::Sandboxed;
        }
        let news = ExecMessage { stamp, pid, failed: false, obstacle: Some(obstacle) };
        header().post(news, identity().executable().to_bytes());
    }
    result
}

/// Ending a pause takes a new connection, which the sandbox forbids.
pub fn stay_paused() {
    if header().mode.0.compare_exchange(mode::STARTING, mode::PAUSED, Relaxed, Relaxed).is_ok() {
        let obstacle = Some(Obstacle::Sandboxed);
        let news = ExecMessage { stamp: 0, pid: 0, failed: false, obstacle };
        header().post(news, identity().executable().to_bytes());
    }
}
