//! Stops all threads of a process for a moment.
//!
//! A thread of its own traces them. The kernel lets them go when that thread ends, so the program
//! resumes whatever happens to the collector. No signal is sent, and no report of a stop is
//! consumed, so a signal that was on its way is still delivered.

use std::collections::BTreeMap;

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossbeam_channel::{RecvTimeoutError, bounded};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Progress;
use super::arch::Registers;
use super::waits::Waits;
use crate::system::procfs::{Status, thread_ids};

/// How long a thread may take to stop: one that is stuck in the kernel, and one that waits for a
/// processor.
const STUCK_PATIENCE: Duration = Duration::from_secs(1);
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
const OUR_INTERRUPT: i32 = libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP;

#[derive(Clone)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    pub registers: Registers,
}

/// Runs `work` while process `pid` is stopped. Also returns for how long it was.
pub fn while_stopped<R: Send>(
    pid: u32,
    waits: &mut Waits,
    progress: &Progress,
    work: impl FnOnce(Vec<Thread>) -> Result<R> + Send,
) -> Result<(R, Duration)> {
    let (stopping, stopped) = bounded::<()>(0);
    let trace = move || {
        let began = Instant::now();
        let mut tracees = Tracees { pid, stops: BTreeMap::new() };
        let threads = tracees.stop_all(waits, progress)?;
        drop(stopping);
        let result = work(threads)?;
        drop(tracees);
        Ok((result, began.elapsed()))
    };
    thread::scope(|scope| {
        let tracer = thread::Builder::new().name("tracer".into()).spawn_scoped(scope, trace);
        let tracer = tracer.context("can't start a thread")?;
        // A thread in `exec` waits until the others are reaped, and blocks whoever would seize it.
        while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            for tid in thread_ids(pid).into_iter().filter(|&tid| tid != pid) {
                if report(tid, libc::WNOWAIT) == Some(Report::Ended) {
                    report(tid, 0);
                }
            }
        }
        tracer.join().map_err(|_| anyhow!("stopping it failed"))?
    })
}

struct Tracees {
    pid: u32,
    /// The status with which each thread has stopped, once it has.
    stops: BTreeMap<u32, Option<i32>>,
}

impl Tracees {
    fn stop_all(&mut self, waits: &mut Waits, progress: &Progress) -> Result<Vec<Thread>> {
        let mut threads = Vec::new();
        waits.begin_stop();
        // Until they have stopped, threads may start others.
        loop {
            let mut new = thread_ids(self.pid);
            new.retain(|tid| !self.stops.contains_key(tid));
            if new.is_empty() {
                threads.sort_by_key(|thread: &Thread| thread.tid);
                return Ok(threads);
            }
            let mut seized = Vec::new();
            for tid in new {
                self.stops.insert(tid, None);
                seized.extend(seize(tid)?.then_some(tid));
            }
            let began = Instant::now();
            // Each is waited for also after a failure, as its system call may need mending.
            let stopped: Vec<_> =
                seized.into_iter().map(|tid| self.wait_for(tid, began, waits)).collect();
            threads.extend(stopped.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten());
            progress.report("stopping the program")?;
        }
    }

    /// `None` if the thread has ended instead.
    fn wait_for(&mut self, tid: u32, began: Instant, waits: &mut Waits) -> Result<Option<Thread>> {
        let stop = loop {
            match report(tid, libc::WNOWAIT) {
                Some(Report::Stopped(stop)) => break stop,
                Some(Report::Ended | Report::NotOurs) => return Ok(None),
                None => {}
            }
            let patience = match Status::of(tid).unwrap_or_default().state() {
                'Z' | 'X' => return Ok(None),
                'R' | 't' => BUSY_PATIENCE,
                _ => STUCK_PATIENCE,
            };
            ensure!(
                began.elapsed() < patience,
                "its thread {tid} is busy in the kernel; try again"
            );
            sleep((began.elapsed() / 8).max(Duration::from_micros(20)));
        };
        self.stops.insert(tid, Some(stop));
        let registers = match Registers::of(Pid::from_raw(tid as i32)) {
            Err(Errno::ESRCH) => return Ok(None),
            registers => registers.context("can't read its registers")?,
        };
        let status = Status::of(tid).unwrap_or_default();
        let sleeps = status.number("voluntary_ctxt_switches");
        let thread = Thread { tid, name: status.field("Name").to_owned(), registers };
        if stop == OUR_INTERRUPT {
            waits.mend(&thread, sleeps);
        }
        Ok(Some(thread))
    }
}

impl Drop for Tracees {
    fn drop(&mut self) {
        for (&tid, &stop) in &self.stops {
            // A status without an event is a signal that was about to be delivered.
            let signal = stop.filter(|stop| stop >> 8 == 0).unwrap_or(0);
            if stop.is_some() {
                // SAFETY: this request touches no memory.
                unsafe { libc::ptrace(libc::PTRACE_DETACH, tid, 0usize, signal as usize) };
            }
        }
    }
}

/// False if the thread has ended.
fn seize(tid: u32) -> Result<bool> {
    let thread = Pid::from_raw(tid as i32);
    let seized = ptrace::seize(thread, ptrace::Options::empty());
    let Err(error) = seized.and_then(|()| ptrace::interrupt(thread)) else { return Ok(true) };
    ensure!(
        error != Errno::ENOSYS,
        "this system has no ptrace; an emulator such as qemu-user lacks it"
    );
    let status = Status::of(tid).unwrap_or_default();
    if error == Errno::ESRCH || !status.is_alive() {
        return Ok(false);
    }
    match status.field("TracerPid") {
        "0" => bail!(
            "the collector may not stop it with ptrace ({}); it needs CAP_SYS_PTRACE if the \
             program has changed its user, or if kernel.yama.ptrace_scope is 2",
            error.desc()
        ),
        tracer => bail!("process {tracer} is tracing it, and only one debugger can stop a program"),
    }
}

#[derive(PartialEq, Eq)]
enum Report {
    Stopped(i32),
    Ended,
    /// It has been reaped, or is yet to be seized. Then its next report may be a stop.
    NotOurs,
}

/// Unlike the wrappers, this can tell of any signal.
fn report(tid: u32, flags: i32) -> Option<Report> {
    let flags = flags | libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::__WALL;
    // SAFETY: zeros are a valid siginfo_t, and the kernel fills in that of a child.
    let (failed, pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let failed = libc::waitid(libc::P_PID, tid, &raw mut info, flags) != 0;
        (failed, info.si_pid(), info.si_code, info.si_status())
    };
    match code {
        _ if failed => Some(Report::NotOurs),
        _ if pid == 0 => None,
        libc::CLD_TRAPPED | libc::CLD_STOPPED => Some(Report::Stopped(status)),
        _ => Some(Report::Ended),
    }
}
