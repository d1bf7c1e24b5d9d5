//! Starts a collector under plain preloading, in a way that the program can't notice.
//!
//! A first child, cloned with no exit signal, starts the collector and exits. So the program gets
//! no `SIGCHLD`, and has no child to find. Process 1 would inherit the orphan, so there the first
//! child stays: `wait` does not count such a child. The collector answers through a pipe: with the
//! session, or with `!` and why it can't record.

use std::ffi::{CStr, CString};
use std::ptr::null;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::fd::Fd;
use heaptrace_shared::{PROTOCOL, program};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{
    Resource, WaitId, WaitIdOptions, child_subreaper, getpid, getrlimit, set_child_subreaper,
    test_kill_process, waitid,
};

use super::identity::PATH_MAX;
use super::startup::{arguments, strings};
use super::{environment, identity, variable};
use crate::hooks::{Preload, with_environment};
use crate::sys;

pub const REPLY_BYTES: usize = 4096;
const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

/// Returns the session, or says why there is none.
pub fn start_collector(reply: &mut [u8; REPLY_BYTES]) -> Option<&[u8]> {
    let mut buffer = [0; PATH_MAX];
    let collector = find_collector(&mut buffer)?;
    match without_reaping(|| spawn(collector)).and_then(|pipe| read_reply(&pipe, reply)) {
        Some([b'!', reason @ ..]) => sys::give_up([reason, b"", b""]),
        Some(session) => return Some(session),
        None => sys::give_up([b"the collector ", collector.to_bytes(), b" did not start"]),
    }
    None
}

fn find_collector(buffer: &mut [u8]) -> Option<&CStr> {
    let path = variable(environment(), "PATH");
    if let Some(named) = variable(environment(), "HEAPTRACE_COLLECTOR") {
        return program::search(named, path, buffer).or_else(|| {
            sys::give_up([
                b"HEAPTRACE_COLLECTOR names ",
                named,
                b", which is not an executable file",
            ]);
            None
        });
    }
    let library = identity().library().to_bytes();
    let folder = &library[..library.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
    let nearby = [&b"/heaptrace"[..], b"/../bin/heaptrace"]
        .into_iter()
        .find(|place| program::join(&[folder, place], buffer).is_some_and(program::is_executable));
    let found = match nearby {
        Some(place) => program::join(&[folder, place], buffer),
        None => program::search(b"heaptrace", path, buffer),
    };
    if found.is_none() {
        let advice = b", in ../bin or on PATH; name it in HEAPTRACE_COLLECTOR";
        sys::give_up([b"the heaptrace executable is not beside ", library, advice]);
    }
    found
}

/// Returns the pipe that the answer comes through.
fn spawn(collector: &CStr) -> Option<Fd> {
    let (reader, writer) =
        pipe_with(PipeFlags::CLOEXEC).map(|(a, b)| (Fd::from(a), Fd::from(b))).ok()?;
    // Above the standard descriptors, even if the program has closed those.
    let writer = rustix::io::fcntl_dupfd_cloexec(writer, 3).map(Fd::from).ok()?;
    let order = CString::new(format!("{PROTOCOL},{},{}", sys::pid(), writer.number())).ok()?;
    let words = [collector.as_ptr(), c"collect".as_ptr(), order.as_ptr(), null()];
    let is_init = sys::pid() == 1;
    // SAFETY: the children are copies of this thread, and make only system calls until they end.
    unsafe {
        let fork = |signal: i32| sys::syscall(libc::SYS_clone, [signal as usize, 0, 0, 0]);
        // qemu-user knows only children that send a signal.
        let child = fork(0).or_else(|_| fork(libc::SIGCHLD)).ok()?;
        if child == 0 {
            if fork(libc::SIGCHLD) == Ok(0) {
                _ = rustix::process::setsid();
                _ = rustix::io::fcntl_setfd(&writer, rustix::io::FdFlags::empty());
                _ = with_environment(environment(), Preload::Remove, |environment| {
                    let call =
                        [words[0] as usize, words.as_ptr() as usize, environment as usize, 0];
                    sys::syscall(libc::SYS_execve, call)
                });
            }
            if is_init {
                stay_as_parent();
            }
            _ = sys::syscall(libc::SYS_exit_group, [0; 4]);
        }
        if !is_init {
            _ = sys::syscall(libc::SYS_wait4, [child, 0, libc::__WALL as usize, 0]);
        }
    }
    Some(reader)
}

/// Runs `work` while orphans go to another process than this one.
fn without_reaping<R>(work: impl FnOnce() -> R) -> R {
    let is_reaper = child_subreaper().is_ok_and(|it| it.is_some());
    if is_reaper {
        _ = set_child_subreaper(None);
    }
    let result = work();
    if is_reaper {
        _ = set_child_subreaper(Some(getpid()));
    }
    result
}

/// Lets go of the program's files, session and name, and waits for the collector.
///
/// # Safety
/// This process is a copy of the program that will run none of its code.
unsafe fn stay_as_parent() {
    _ = rustix::process::setsid();
    _ = rustix::thread::set_name(c"heaptrace-wait");
    // SAFETY: nothing uses the arguments or the descriptors any more.
    unsafe {
        for argument in strings(arguments()) {
            argument.as_ptr().cast_mut().write_bytes(0, argument.count_bytes());
        }
        if sys::syscall(libc::SYS_close_range, [0, u32::MAX as usize, 0, 0]).is_err() {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(0).min(1 << 20);
            (0..limit as i32).for_each(|number| rustix::io::close(number));
        }
        _ = sys::syscall(libc::SYS_wait4, [usize::MAX, 0, 0, 0]);
    }
}

/// When process 1 ends, the kernel kills its whole namespace. A collector in there finishes the
/// trace as soon as it sees that we are exiting.
pub fn outlive_collector() {
    let Some(pid) = super::connection::collector_pid() else { return };
    let deadline = monotonic_nanos() + PATIENCE.tv_sec as u64 * 1_000_000_000;
    // One that a later process has started becomes our child, and stays until it is reaped.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_alive = || {
        test_kill_process(pid) != Err(rustix::io::Errno::SRCH)
            && !matches!(waitid(WaitId::Pid(pid), options), Ok(Some(_)))
    };
    super::header().wake_collector();
    while is_alive() && monotonic_nanos() < deadline {
        _ = poll(&mut [], Some(&Timespec { tv_sec: 0, tv_nsec: 2_000_000 }));
    }
}

/// The answer is one write, which a pipe keeps whole.
fn read_reply<'a>(pipe: &Fd, reply: &'a mut [u8]) -> Option<&'a [u8]> {
    poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&PATIENCE))
        .ok()
        .filter(|&ready| ready == 1)?;
    let length = rustix::io::read(pipe, &mut *reply).ok().filter(|&length| length > 0)?;
    Some(&reply[..length])
}
