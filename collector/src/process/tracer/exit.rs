//! Stops all threads of a process as its exit ends.
//!
//! They are seized before the exit handlers run, and are not interrupted. `exit_group` then ends the
//! work of them all, as it would without us, and the kernel stops each one while the memory is
//! still there. So none of the program's code runs during the pause, or after it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::ptrace::Options;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::calls::{self, CallRepair, Sleep};
use super::deadline;
use super::protocol::Target;
use super::tracee::{self, Event, Stop};
use crate::process::procfs::Status;
use crate::process::threads::Thread;

/// For so long, exit handlers may run with their signals passing through us.
const LONGEST_EXIT: Duration = Duration::from_secs(60);
/// The first thread to stop waits no longer for the last.
const LONGEST_WAIT_FOR_LAST: Duration = Duration::from_secs(2);
const POLL_MILLIS: u8 = 100;

pub struct ExitWatch {
    pid: u32,
    resume_code: Option<u64>,
    /// The threads that are seized, and have not come to their end.
    running: BTreeSet<u32>,
    stopped: Vec<Thread>,
}

impl ExitWatch {
    pub fn new(target: Target) -> Self {
        let resume_code = calls::resume_code(target);
        Self { pid: target.pid, resume_code, running: BTreeSet::new(), stopped: Vec::new() }
    }

    pub fn seize_all(&mut self) -> Result<()> {
        let options = Options::PTRACE_O_TRACEEXIT | Options::PTRACE_O_TRACECLONE;
        for tid in tracee::new_threads(self.pid).flatten() {
            if tracee::seize(tid, options, tracee::explain_refusal)? {
                self.running.insert(tid);
            }
        }
        ensure!(!self.running.is_empty(), "it has ended");
        Ok(())
    }

    /// Returns the threads in the order of their ids. Gives up if `collector` hangs up.
    pub fn wait(&mut self, collector: BorrowedFd) -> Result<Vec<Thread>> {
        let signals = SigSet::from(Signal::SIGCHLD);
        signals.thread_block()?;
        // If it were ignored, the kernel would not send it.
        // SAFETY: no handler is involved.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK)?;
        let mut give_up = Instant::now() + LONGEST_EXIT;
        loop {
            deadline::extend()?;
            if !self.stopped.is_empty() {
                give_up = give_up.min(Instant::now() + LONGEST_WAIT_FOR_LAST);
            }
            ensure!(Instant::now() < give_up, "its exit took too long");
            match tracee::next_event(None, 0) {
                Some((tid, Event::Stopped(stop))) => self.handle(tid, stop)?,
                Some((tid, Event::Ended)) => _ = self.running.remove(&tid),
                Some((_, Event::NotTraced)) => bail!("it has ended"),
                None if self.running.is_empty() => break,
                None => {
                    let mut sources =
                        [collector, signals.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
                    _ = poll(&mut sources, POLL_MILLIS);
                    ensure!(sources[0].any() == Some(false), "the collector has gone");
                    _ = signals.read_signal();
                }
            }
        }
        ensure!(!self.stopped.is_empty(), "it has ended");
        self.stopped.sort_by_key(|thread| thread.tid);
        Ok(std::mem::take(&mut self.stopped))
    }

    fn handle(&mut self, tid: u32, stop: Stop) -> Result<()> {
        if !self.running.contains(&tid) {
            // What `clone` has made is a thread, or a process of its own.
            if Status::of(tid).is_none_or(|status| status.number("Tgid") != u64::from(self.pid)) {
                tracee::resume(libc::PTRACE_DETACH, tid, stop);
                return Ok(());
            }
            self.running.insert(tid);
        }
        match stop.event() {
            libc::PTRACE_EVENT_EXIT => {
                self.running.remove(&tid);
                let ends_alone = |thread: &Thread| {
                    thread.registers.system_call.is_some_and(|it| it.number == libc::SYS_exit)
                };
                match tracee::describe(tid)? {
                    Some(thread) if !ends_alone(&thread) => self.stopped.push(thread),
                    _ => tracee::resume(libc::PTRACE_DETACH, tid, stop),
                }
            }
            // The program is being stopped, as by Ctrl-Z.
            libc::PTRACE_EVENT_STOP if stop != Stop::INTERRUPTED => {
                tracee::resume(libc::PTRACE_LISTEN, tid, stop);
            }
            event => {
                if event == 0 {
                    // A signal that the program ignores wakes a thread only while that is traced.
                    CallRepair::default().repair(tid, Sleep::default(), self.resume_code);
                }
                tracee::resume(libc::PTRACE_CONT, tid, stop);
            }
        }
        Ok(())
    }
}
