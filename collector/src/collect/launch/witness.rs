//! Tells whether a signal has reached the command already.
//!
//! One sent to the whole process group, as Ctrl-C is, looks to us just like one sent to us alone.
//! The witness is a process in the same group that does nothing but say which signals it got.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpgrp};

use super::signals::set_of;

/// How long after us the witness may get the same signal. A service manager sends one by one.
const SAME_MOMENT: Duration = Duration::from_millis(30);

pub struct Witness {
    pid: Pid,
    line: UnixStream,
}

impl Witness {
    /// This process must have one thread.
    pub fn start() -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, the child may do anything.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, line }),
            ForkResult::Child => answer(theirs),
        }
    }

    pub fn has_reached(&mut self, command: Pid, signal: c_int) -> bool {
        let mut seen = [0];
        let asked =
            self.line.write_all(&[signal as u8]).and_then(|()| self.line.read_exact(&mut seen));
        asked.is_ok() && seen == [1] && getpgid(Some(command)) == Ok(getpgrp())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // If it was killed and reaped, its pid may be another's.
        if waitpid(self.pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
            _ = kill(self.pid, Signal::SIGKILL);
            _ = waitpid(self.pid, None);
        }
    }
}

fn answer(mut questions: UnixStream) -> ! {
    // `pkill heaptrace` is meant for us alone.
    _ = nix::sys::prctl::set_name(c"signal-witness");
    super::close_descriptors(0, questions.as_raw_fd());
    let mut signal = [0];
    while questions.read_exact(&mut signal).is_ok() {
        let set = set_of([signal[0].into()]);
        let patience = nix::sys::time::TimeSpec::from_duration(SAME_MOMENT);
        // SAFETY: the pointers are valid for the call.
        let got =
            unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), patience.as_ref()) }
                > 0;
        _ = questions.write_all(&[got.into()]);
    }
    // SAFETY: it ends the process, without running the parent's destructors.
    unsafe { libc::_exit(0) }
}
