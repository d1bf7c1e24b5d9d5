//! Tells whether a signal has reached the command already.
//!
//! One sent to the whole process group, as Ctrl-C is, looks to us just like one sent to us alone.
//! The witness is a process in the same group that does nothing but say which signals it got. It
//! also wakes a supervisor that has stopped with its command, once that runs again.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpgrp, getpid, getppid};

use super::signals::set_of;
use crate::process::procfs;

/// How long after us the witness may get the same signal. A service manager sends one by one.
const SAME_MOMENT: Duration = Duration::from_millis(30);

/// In place of a signal's number: the supervisor is about to stop.
const WATCH: u8 = 0;
const GLANCE: Duration = Duration::from_millis(100);

pub struct Witness {
    pid: Pid,
    line: UnixStream,
}

impl Witness {
    /// This process must have one thread.
    pub fn start(command: Pid) -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, the child may do anything.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, line }),
            ForkResult::Child => answer(theirs, command),
        }
    }

    pub fn wake_us_with_command(&mut self) {
        _ = self.line.write_all(&[WATCH]);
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

fn answer(mut questions: UnixStream, command: Pid) -> ! {
    // `pkill heaptrace` is meant for us alone.
    _ = nix::sys::prctl::set_name(c"signal-witness");
    super::close_descriptors(0, questions.as_raw_fd());
    let mut signal = [0];
    let is_stopped = |pid: Pid| procfs::is_stopped(pid.as_raw() as u32);
    loop {
        match questions.read_exact(&mut signal) {
            Ok(()) => _ = questions.set_read_timeout((signal == [WATCH]).then_some(GLANCE)),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => break,
            // Ours says that the command has had one.
            Err(_) if is_stopped(getppid()) && !is_stopped(command) => {
                [getpid(), getppid()].into_iter().for_each(|it| _ = kill(it, Signal::SIGCONT));
            }
            Err(_) => {}
        }
        if signal == [WATCH] {
            continue;
        }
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
