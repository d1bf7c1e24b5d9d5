//! Stops the supervisor when the command stops, and only then. A shell watches only the supervisor.

use std::ffi::c_int;
use std::fs::File;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgrp, getpid};

use super::signal_probe::SignalProbe;
use super::signals::{self, JOB_CONTROL};

#[derive(Default)]
pub struct JobControl {
    /// We have had a signal to stop, and none to go on.
    is_told_to_stop: bool,
}

impl JobControl {
    /// Call it for each signal, once that is passed on. `command` is `None` after its end.
    pub fn follow(&mut self, signal: c_int, command: Option<Pid>, probe: Option<&mut SignalProbe>) {
        if JOB_CONTROL.contains(&signal) {
            self.is_told_to_stop = signal != libc::SIGCONT;
        }
        let stop_of = |command, flags: WaitPidFlag| match waitid(
            Id::Pid(command),
            flags | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG,
        ) {
            Ok(WaitStatus::Stopped(_, Signal::SIGSTOP)) => Some(Signal::SIGTSTP),
            Ok(WaitStatus::Stopped(_, signal)) => Some(signal),
            _ => None,
        };
        let stop = match command {
            Some(command) => stop_of(command, WaitPidFlag::WNOWAIT),
            None => {
                (self.is_told_to_stop && JOB_CONTROL.contains(&signal)).then_some(Signal::SIGTSTP)
            }
        };
        // Without a shell, nobody cares whether we are stopped.
        let Some(stop) = stop.filter(|_| self.is_told_to_stop || is_a_shells_job()) else { return };
        // A signal to stop would discard a SIGCONT that is yet to be passed on.
        if is_pending(Signal::SIGCONT) {
            return;
        }
        if let Some(probe) = probe.filter(|_| command.is_some()) {
            probe.resume_us_with_command();
        }
        // The signal is blocked, so it stays pending. A SIGCONT from here on discards it.
        _ = raise(stop);
        let set = SigSet::from(stop);
        if command.is_none_or(|command| stop_of(command, WaitPidFlag::empty()).is_some()) {
            _ = set.thread_unblock().and_then(|()| set.thread_block());
        } else {
            signals::take(set, Some(Duration::ZERO));
        }
        self.is_told_to_stop = false;
    }
}

fn is_a_shells_job() -> bool {
    getpgrp() == getpid() && File::open("/dev/tty").is_ok()
}

fn is_pending(signal: Signal) -> bool {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised.
    unsafe { libc::sigpending(&mut set) == 0 && libc::sigismember(&set, signal as c_int) == 1 }
}
