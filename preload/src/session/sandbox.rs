//! A program may install a seccomp filter that kills it for certain system calls. The library reads
//! each filter as it is installed, and from then on does nothing that the filter would punish.

use std::ffi::c_long;
use std::slice;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::layout::mode;
use heaptrace_shared::program::Obstacle;
use heaptrace_shared::seccomp::{
    Call, EXITING, FOLLOWING, IDENTIFYING, RECORDING, Verdict, verdict,
};
use heaptrace_shared::session::Session;
use libc::{sock_filter, sock_fprog};

use super::header::{header, set_mode};
use super::identity::current_session;
use super::obstacles;
use crate::sys::{self, critical_section};

/// What a filter may forbid, as bits of a set.
#[derive(Clone, Copy)]
pub enum Work {
    /// Without this nothing is allowed: not one system call, nor reading the clock.
    Record = 1,
    /// Connecting to the collector anew, as after a `fork` or an `exec`.
    FollowChildren = 2,
    WaitAtExit = 4,
    /// Looking at the files of modules.
    ReadFiles = 8,
    /// Having the kernel copy the process's own memory.
    CopyMemory = 16,
}

/// Children inherit it, as they do the filter.
static FORBIDDEN: AtomicU8 = AtomicU8::new(0);

pub fn allows(work: Work) -> bool {
    FORBIDDEN.load(Relaxed) & (work as u8 | Work::Record as u8) == 0
}

/// The session, unless this process may not read the clock, or is a `vfork` child.
pub fn own_session() -> Option<&'static Session> {
    current_session().filter(|_| allows(Work::Record) && sys::owns_memory())
}

/// The work for which the filter at this address may kill the program.
fn fatal_under(address: usize) -> u8 {
    // Libraries pass a null pointer, to see what the kernel supports.
    let Some(filter) = filter_at(address) else { return 0 };
    let kills = |calls: &[Call]| calls.iter().any(|it| verdict(filter, it) == Verdict::MayKill);
    let work = [Work::Record, Work::FollowChildren, Work::WaitAtExit, Work::ReadFiles];
    let needs = work.into_iter().zip([RECORDING, FOLLOWING, EXITING, IDENTIFYING]);
    // Judging a filter takes more stack than the thread may have.
    critical_section(|_| needs.filter(|it| kills(it.1)).map(|it| it.0 as u8).sum())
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

/// Makes the program's `call`, which installs the filter at this address, or else forbids everything.
pub fn restrict(filter: Option<usize>, call: impl FnOnce() -> c_long) -> c_long {
    FORBIDDEN.fetch_or(Work::CopyMemory as u8, Relaxed);
    let Some(session) = own_session() else { return call() };
    let fatal = filter.map_or(Work::Record as u8, fatal_under);
    // What costs no event is given up even if the call then fails.
    FORBIDDEN.fetch_or(fatal & (Work::WaitAtExit as u8 | Work::ReadFiles as u8), Relaxed);
    let (pid, stamp, result) = (sys::pid(), session.clock.now(), call());
    let newly_forbidden = if result >= 0 { fatal & !FORBIDDEN.fetch_or(fatal, Relaxed) } else { 0 };
    if newly_forbidden & Work::Record as u8 != 0 {
        set_mode(mode::OFF);
        obstacles::report(Obstacle::Sandboxed, pid, stamp);
    } else if newly_forbidden & Work::FollowChildren as u8 != 0 {
        obstacles::report(Obstacle::ChildrenSandboxed, pid, stamp);
    }
    result
}

/// Ending a pause takes a new connection, which the sandbox forbids.
pub fn stay_paused() {
    if header().mode.0.compare_exchange(mode::STARTING, mode::PAUSED, Relaxed, Relaxed).is_ok() {
        obstacles::report(Obstacle::Sandboxed, 0, 0);
    }
}
