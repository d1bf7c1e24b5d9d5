//! Finds the session as the program starts. Under plain preloading there is none yet, so the library
//! starts a collector, in a way that the program can't notice.
//!
//! A first child, cloned with no exit signal, starts the collector and exits. So the program gets
//! no `SIGCHLD`, and has no child to find. Process 1 would inherit the orphan, so there the first
//! child stays: `wait` does not count such a child. The collector answers through a pipe: with the
//! session, or with `!` and why it can't record.

use std::ffi::{CStr, CString};
use std::ptr::null;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::fd::Fd;
use heaptrace_shared::program::Obstacle;
use heaptrace_shared::{COLLECTOR_NOTE, PROTOCOL, musl, program, session};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Resource, child_subreaper, getpid, getrlimit, set_child_subreaper};

use super::environment::{Preload, environment, with_environment};
use super::identity::{self, current_session, identity};
use crate::loader::{self, Image, next};
use crate::sys::{self, PATH_MAX, arguments, strings, variable};

const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

static NO_COLLECTOR: AtomicBool = AtomicBool::new(false);

/// The library looked for a collector, and has said why it has none.
pub fn has_no_collector() -> bool {
    NO_COLLECTOR.load(Relaxed)
}

pub fn wants_tracing() -> bool {
    let executable = loader::objects().next().and_then(Image::at_bias);
    let is_collector = executable.is_some_and(|image| image.note(COLLECTOR_NOTE, 1).is_some());
    let privileged = sys::aux_value(libc::AT_SECURE) != 0;
    next::is_preloaded() && !is_collector && !privileged
}

/// Adopts the session in the environment, or else that of a new collector.
pub fn find_session() {
    if next::has_sanitizer() {
        // Within a recording, the collector names a program that never connects.
        if variable(environment(), session::VARIABLE).is_none() {
            sys::give_up([Obstacle::Sanitizer.reason().as_bytes(), b"", b""]);
        }
        return;
    }
    let is_known = cfg!(target_arch = "x86_64") && next::find(musl::SYMBOL_OF_OLDEST).is_some();
    if sys::is_musl() && !is_known {
        return sys::give_up([Obstacle::Musl.reason().as_bytes(), b"", b""]);
    }
    let mut reply = [0; 4096];
    let text = variable(environment(), session::VARIABLE).or_else(|| start_collector(&mut reply));
    if let Some(text) = text.filter(|text| !identity::join(text)) {
        let theirs = text.split(|&byte| byte == b':').next().unwrap_or_default();
        let ours = format!("the library is version {PROTOCOL}, but the collector is ");
        sys::give_up([ours.as_bytes(), theirs, b""]);
    }
    NO_COLLECTOR.store(current_session().is_none(), Relaxed);
}

/// Returns the session, or says why there is none.
fn start_collector(reply: &mut [u8]) -> Option<&[u8]> {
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
        let found = program::search(named, path, buffer);
        if found.is_none() {
            let fault = b", which is not an executable file";
            sys::give_up([b"HEAPTRACE_COLLECTOR names ", named, fault]);
        }
        return found;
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
    let request = CString::new(format!("{PROTOCOL},{},{}", sys::pid(), writer.number())).ok()?;
    let words = [collector.as_ptr(), c"collect".as_ptr(), request.as_ptr(), null()];
    let is_init = sys::pid() == 1;
    // SAFETY: the children are copies of this thread, and make only system calls until they end.
    unsafe {
        let fork = |signal: i32| sys::syscall(libc::SYS_clone, [signal as usize]);
        // qemu-user knows only children that send a signal.
        let child = fork(0).or_else(|_| fork(libc::SIGCHLD)).ok()?;
        if child == 0 {
            if fork(libc::SIGCHLD) == Ok(0) {
                _ = rustix::process::setsid();
                _ = rustix::io::fcntl_setfd(&writer, rustix::io::FdFlags::empty());
                _ = with_environment(environment(), Preload::Remove, |environment| {
                    let call = [words[0] as usize, words.as_ptr() as usize, environment as usize];
                    sys::syscall(libc::SYS_execve, call)
                });
            }
            if is_init {
                stay_as_parent();
            }
            _ = sys::syscall(libc::SYS_exit_group, [0]);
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

/// The answer is one write, which a pipe keeps whole.
fn read_reply<'a>(pipe: &Fd, reply: &'a mut [u8]) -> Option<&'a [u8]> {
    (poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&PATIENCE)) == Ok(1)).then_some(())?;
    let length = rustix::io::read(pipe, &mut *reply).ok().filter(|&length| length > 0)?;
    Some(&reply[..length])
}
