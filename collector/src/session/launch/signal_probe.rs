//! Tells whether a signal has reached the command already.
//!
//! A signal for the whole process group, such as Ctrl-C, looks to the supervisor just like one for
//! it alone. The probe is a process in the same group that only says which signals it got. It also
//! resumes a supervisor that has stopped with its command, once the command runs again.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpgrp, getpid, getppid};

use super::own_process::close_descriptors;
use super::signals::{set_of, take};
use crate::process::procfs;

/// How long after us the probe may get the same signal. A service manager sends one by one.
const SAME_MOMENT: Duration = Duration::from_millis(30);

/// In place of a signal's number: the supervisor is about to stop.
const WATCH: u8 = 0;
const POLL: Duration = Duration::from_millis(100);

pub struct SignalProbe {
    pid: Pid,
    channel: UnixStream,
}

impl SignalProbe {
    /// This process must have one thread.
    pub fn start(command: Pid) -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, the child may do anything.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, channel }),
            ForkResult::Child => answer(theirs, command),
        }
    }

    pub fn resume_us_with_command(&mut self) {
        _ = self.channel.write_all(&[WATCH]);
    }

    pub fn has_reached(&mut self, command: Pid, signal: c_int) -> bool {
        let mut seen = [0];
        let asked = self
            .channel
            .write_all(&[signal as u8])
            .and_then(|()| self.channel.read_exact(&mut seen));
        asked.is_ok() && seen == [1] && getpgid(Some(command)) == Ok(getpgrp())
    }
}

impl Drop for SignalProbe {
    fn drop(&mut self) {
        // If it was killed and reaped, its pid may be another's.
        if waitpid(self.pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
            _ = kill(self.pid, Signal::SIGKILL);
            _ = waitpid(self.pid, None);
        }
    }
}

fn answer(mut questions: UnixStream, command: Pid) -> ! {
    // `pkill heaptrace` is meant for the supervisor alone.
    _ = nix::sys::prctl::set_name(c"signal-probe");
    close_descriptors(0, questions.as_raw_fd());
    let mut signal = [0];
    let is_stopped = |pid: Pid| procfs::is_stopped(pid.as_raw() as u32);
    loop {
        match questions.read_exact(&mut signal) {
            Ok(()) => _ = questions.set_read_timeout((signal == [WATCH]).then_some(POLL)),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => break,
            // The probe's own SIGCONT tells the supervisor that the command has had one.
            Err(_) if is_stopped(getppid()) && !is_stopped(command) => {
                [getpid(), getppid()].into_iter().for_each(|it| _ = kill(it, Signal::SIGCONT));
            }
            Err(_) => {}
        }
        if signal == [WATCH] {
            continue;
        }
        let got = take(set_of([signal[0].into()]), Some(SAME_MOMENT)).is_some();
        _ = questions.write_all(&[got.into()]);
    }
    // SAFETY: it ends the process, without running the parent's destructors.
    unsafe { nix::libc::_exit(0) }
}
