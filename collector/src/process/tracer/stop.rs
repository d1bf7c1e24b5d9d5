//! Stops all threads of a process, now.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::ptrace::{self, Options};

use super::Target;
use super::calls::{Mender, Sleep};
use super::tracee::{self, Report, Stop};
use crate::process::procfs::thread_ids;
use crate::process::thread::Thread;

/// Dropping it lets them go on.
pub struct Tracees {
    pid: u32,
    mender: Mender,
    /// Why each thread has stopped, once it has.
    stops: BTreeMap<u32, Option<Stop>>,
}

impl Tracees {
    pub fn new(target: Target) -> Self {
        Self { pid: target.pid, mender: Mender::for_library(target), stops: BTreeMap::new() }
    }

    /// Returns them in the order of their ids.
    pub fn stop_all(&mut self) -> Result<Vec<Thread>> {
        let (pid, mut threads) = (self.pid, Vec::new());
        thread::Builder::new().spawn(move || reap_ended_threads(pid))?;
        // Until they have stopped, threads may start others.
        loop {
            let mut new = thread_ids(pid);
            new.retain(|tid| !self.stops.contains_key(tid));
            if new.is_empty() {
                threads.sort_by_key(|thread: &Thread| thread.tid);
                return Ok(threads);
            }
            let sleeps = new.iter().map(|&tid| Sleep::before_stop(tid));
            let sleeps = sleeps.collect::<Result<Vec<_>>>()?;
            let mut seized = Vec::new();
            let refusal = new.into_iter().zip(sleeps).try_for_each(|(tid, sleep)| {
                self.stops.insert(tid, None);
                if tracee::seize(tid, Options::empty())? {
                    _ = ptrace::interrupt(tracee::pid(tid));
                    seized.push((tid, sleep));
                }
                anyhow::Ok(())
            });
            let began = Instant::now();
            // Each is waited for also after a failure, as its system call may need mending.
            let stopped: Vec<_> =
                seized.into_iter().map(|(tid, sleep)| self.wait_for(tid, sleep, began)).collect();
            refusal?;
            threads.extend(stopped.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten());
        }
    }

    /// `None` if the thread has ended instead.
    fn wait_for(&mut self, tid: u32, sleep: Sleep, began: Instant) -> Result<Option<Thread>> {
        let Some(stop) = tracee::wait_for_stop(tid, began)? else { return Ok(None) };
        self.stops.insert(tid, Some(stop));
        let thread = tracee::describe(tid);
        self.mender.mend(tid, sleep);
        thread
    }
}

impl Drop for Tracees {
    fn drop(&mut self) {
        for (&tid, &stop) in &self.stops {
            stop.into_iter().for_each(|stop| tracee::go_on(libc::PTRACE_DETACH, tid, stop));
        }
    }
}

/// A thread in `exec` waits until the others are reaped, and blocks whoever would seize it.
fn reap_ended_threads(pid: u32) {
    loop {
        thread::sleep(Duration::from_millis(20));
        for tid in thread_ids(pid).into_iter().filter(|&tid| tid != pid) {
            if let Some((_, Report::Ended)) = tracee::report(Some(tid), libc::WNOWAIT) {
                tracee::report(Some(tid), 0);
            }
        }
    }
}
