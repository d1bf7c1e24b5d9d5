//! The command's process. It is forked first and held, so that the trace can be named after its
//! pid and be known to be writable before anything of the command runs.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::session::{self, Session};
use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid, fork};

/// The child's status if it is never released, if the command can't be executed, and if that is not
/// found.
pub const NOT_STARTED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust ignores SIGPIPE and opens the standard descriptors that are closed. The
/// command must get them as we were given them.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: no handler is involved.
        let old = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
        SIGPIPE_WAS_IGNORED.store(matches!(old, Ok(SigHandler::SigIgn)), Relaxed);
        for (number, was_closed) in (0..).zip(&WAS_CLOSED) {
            // SAFETY: it takes no pointer.
            was_closed.store(unsafe { libc::fcntl(number, libc::F_GETFD) } < 0, Relaxed);
        }
    }
    note
};

pub struct Child {
    pid: Pid,
    /// Closing it without writing makes the child exit.
    go: PipeWriter,
    failure: PipeReader,
}

impl Child {
    /// Must be called while this process has one thread. `preload` is the value for `LD_PRELOAD` if
    /// the command is to be traced, and `mask` is its signal mask.
    pub fn hold(words: &[OsString], preload: Option<OsString>, mask: SigSet) -> io::Result<Self> {
        let ((wait, go), (failure, mut report)) = (io::pipe()?, io::pipe()?);
        // SAFETY: with one thread, the child may do anything.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            // If it were ignored, the kernel would discard the command's status.
            // SAFETY: no handler is involved.
            _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
            return Ok(Self { pid: child, go, failure });
        }
        drop(go);
        let (mut session, mut status) = (String::new(), NOT_STARTED);
        if BufReader::new(wait).read_line(&mut session).is_ok() && session.pop() == Some('\n') {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]);
            // SAFETY: there is one thread, and the closure involves no handler and comes last.
            unsafe {
                // Unlike `Command::env`, this keeps the order of the other variables.
                if let Some(preload) = preload {
                    std::env::set_var("LD_PRELOAD", preload);
                    std::env::set_var(session::VARIABLE, session);
                }
                command.pre_exec(move || {
                    if SIGPIPE_WAS_IGNORED.load(Relaxed) {
                        signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
                    }
                    for (number, _) in (0..).zip(&WAS_CLOSED).filter(|it| it.1.load(Relaxed)) {
                        libc::close(number);
                    }
                    Ok(mask.thread_set_mask()?)
                });
            }
            let errno = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
            _ = report.write_all(&errno.to_ne_bytes());
            status = if errno == libc::ENOENT { NOT_FOUND } else { CANNOT_EXECUTE };
        }
        // SAFETY: it ends the process, without running the parent's destructors.
        unsafe { libc::_exit(status.into()) }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Lets the command start, and returns why it could not.
    pub fn release(mut self, session: &Session) -> io::Result<()> {
        _ = self.go.write_all(format!("{session}\n").as_bytes());
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }

    /// Leaves the release to another process.
    pub(super) fn leave(self) -> Pid {
        self.pid
    }
}
