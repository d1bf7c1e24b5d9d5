//! Starts a collector under plain preloading, in a way that the program can't notice.
//!
//! A first child, cloned with no exit signal, starts the collector and exits. So the program gets
//! no `SIGCHLD`, and has no child to find. The collector answers through a pipe: with the session,
//! or with `!` and why it can't record.

use std::ffi::{CStr, CString};
use std::ptr::null;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::fd::Fd;
use heaptrace_shared::{PROTOCOL, program};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::identity::PATH_MAX;
use super::{environment, identity, variable};
use crate::hooks::{Preload, with_environment};
use crate::sys;

pub const REPLY_BYTES: usize = 4096;
const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

/// Returns the session, or says why there is none.
pub fn start_collector(reply: &mut [u8; REPLY_BYTES]) -> Option<&[u8]> {
    let mut buffer = [0; PATH_MAX];
    let collector = find_collector(&mut buffer)?;
    match spawn(collector).and_then(|pipe| read_reply(&pipe, reply)) {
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
    let arguments = [collector.as_ptr(), c"collect".as_ptr(), order.as_ptr(), null()];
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
                    let call = [
                        arguments[0] as usize,
                        arguments.as_ptr() as usize,
                        environment as usize,
                        0,
                    ];
                    sys::syscall(libc::SYS_execve, call)
                });
            }
            _ = sys::syscall(libc::SYS_exit_group, [0; 4]);
        }
        _ = sys::syscall(libc::SYS_wait4, [child, 0, libc::__WALL as usize, 0]);
    }
    Some(reader)
}

/// When process 1 ends, the kernel kills its whole namespace. If the collector is in there, it has
/// become our child, and finishes the trace as soon as it sees that we are exiting.
pub fn outlive_collector(pid: u32) {
    let Some(pid) = Pid::from_raw(pid as i32) else { return };
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let deadline = monotonic_nanos() + PATIENCE.tv_sec as u64 * 1_000_000_000;
    super::header().ring_bell();
    while matches!(waitid(WaitId::Pid(pid), options), Ok(None)) && monotonic_nanos() < deadline {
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
