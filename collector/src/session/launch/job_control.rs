//! A shell knows only of the supervisor, so that stops when the command does, and only then.

use std::ffi::c_int;
use std::fs::File;

use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::time::TimeSpec;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgrp, getpid};

use super::witness::Witness;

/// They are passed on like any other signal, as the command may catch or ignore them.
pub const SIGNALS: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

#[derive(Default)]
pub struct JobControl {
    /// We have had a signal to stop, and none to go on.
    is_told_to_stop: bool,
}

impl JobControl {
    /// Call it for each signal, once that is passed on. `command` is `None` after its end.
    pub fn follow(&mut self, signal: c_int, command: Option<Pid>, witness: Option<&mut Witness>) {
        if SIGNALS.contains(&signal) {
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
            None => (self.is_told_to_stop && SIGNALS.contains(&signal)).then_some(Signal::SIGTSTP),
        };
        // Without a shell, nobody cares whether we are stopped.
        let Some(stop) = stop.filter(|_| self.is_told_to_stop || is_a_shells_job()) else { return };
        // A signal to stop would take back a SIGCONT that is yet to be passed on.
        if is_pending(Signal::SIGCONT) {
            return;
        }
        witness.filter(|_| command.is_some()).into_iter().for_each(Witness::wake_us_with_command);
        // It stays pending for now. A SIGCONT from here on takes it back.
        _ = raise(stop);
        let set = SigSet::from(stop);
        if command.is_none_or(|command| stop_of(command, WaitPidFlag::empty()).is_some()) {
            _ = set.thread_unblock().and_then(|()| set.thread_block());
        } else {
            // SAFETY: the pointers are valid for the call.
            unsafe {
                libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), TimeSpec::new(0, 0).as_ref())
            };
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
