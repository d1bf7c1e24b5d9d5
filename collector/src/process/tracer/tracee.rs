//! One thread under ptrace. The kernel lets it go when the thread that seized it ends.
//!
//! No signal is sent to it, and the event of a stop is not consumed while the stop lasts. So a
//! signal that was on its way is still delivered, even if the tracer is killed.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};

use super::{calls, deadline};
use crate::process::arch;
use crate::process::procfs::{Status, pid, thread_ids};
use crate::process::threads::Thread;

/// How long a thread may take to stop: one that is stuck in the kernel, and one that waits for a
/// processor.
const STUCK_TIMEOUT: Duration = Duration::from_secs(1);
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a thread has stopped: a signal, and perhaps an event of ptrace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stop(i32);

impl Stop {
    /// For no other reason than that we asked.
    pub const INTERRUPTED: Self = Self(libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP);

    pub fn event(self) -> i32 {
        self.0 >> 8
    }

    /// The signal that was about to be delivered, or 0.
    pub fn signal(self) -> i32 {
        if self.event() == 0 { self.0 } else { 0 }
    }
}

#[derive(PartialEq, Eq)]
pub enum Event {
    Stopped(Stop),
    Ended,
    /// It has been reaped, or is yet to be seized. Then its next event may be a stop.
    NotTraced,
}

/// The next event of a thread, or of any. It does not wait. nix's `waitid` fails on real-time signals.
pub fn next_event(tid: Option<u32>, flags: i32) -> Option<(u32, Event)> {
    let flags = flags | libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::__WALL;
    let (kind, id) = tid.map_or((libc::P_ALL, 0), |tid| (libc::P_PID, tid));
    // SAFETY: zeros are a valid siginfo_t, and the kernel fills in that of a child.
    let (failed, tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let failed = libc::waitid(kind, id, &raw mut info, flags) != 0;
        (failed, info.si_pid() as u32, info.si_code, info.si_status())
    };
    match code {
        _ if failed => Some((id, Event::NotTraced)),
        _ if tid == 0 => None,
        libc::CLD_TRAPPED | libc::CLD_STOPPED => Some((tid, Event::Stopped(Stop(status)))),
        _ => Some((tid, Event::Ended)),
    }
}

/// Makes a request that lets a stopped thread go on, with the signal that it was about to get.
/// nix's wrappers can't pass a real-time signal.
pub fn resume(request: u32, tid: u32, stop: Stop) {
    // SAFETY: these requests touch no memory.
    unsafe { libc::ptrace(request, tid, 0usize, stop.signal() as usize) };
}

/// Each time, the threads of a process that were not listed before. Until they have stopped or are
/// seized, threads may start others.
pub fn new_threads(pid: u32) -> impl Iterator<Item = Vec<u32>> {
    let mut seen = BTreeSet::new();
    let list = move || Vec::from_iter(thread_ids(pid).into_iter().filter(|&it| seen.insert(it)));
    std::iter::repeat_with(list).take_while(|new| !new.is_empty())
}

/// Traces a thread, which runs on. Returns whether it is traced; if ptrace fails, `refused` does.
pub fn seize(
    tid: u32,
    options: Options,
    refused: impl Fn(u32, Errno) -> Result<bool>,
) -> Result<bool> {
    deadline::extend()?;
    ptrace::seize(pid(tid), options).map_or_else(|error| refused(tid, error), |()| Ok(true))
}

/// Why a thread could not be seized for a heap graph. False if it has ended.
pub fn explain_refusal(tid: u32, error: Errno) -> Result<bool> {
    ensure!(
        error != Errno::ENOSYS,
        "this system has no ptrace; an emulator such as qemu-user lacks it"
    );
    let status = Status::of(tid).unwrap_or_default();
    if error == Errno::ESRCH || !status.is_alive() {
        return Ok(false);
    }
    match status.number("TracerPid") as u32 {
        0 => bail!(
            "the collector may not stop it with ptrace ({}); it needs CAP_SYS_PTRACE if the \
             program has changed its user, or if kernel.yama.ptrace_scope is 2",
            error.desc()
        ),
        // It is the new thread of one that we have seized.
        tracer if tracer == std::process::id() => Ok(true),
        tracer => bail!("process {tracer} is tracing it, and only one debugger can stop a program"),
    }
}

/// For a thread that was interrupted at `began`. `None` if it has ended instead.
pub fn wait_for_stop(tid: u32, began: Instant) -> Result<Option<Stop>> {
    loop {
        deadline::extend()?;
        match next_event(Some(tid), libc::WNOWAIT) {
            Some((_, Event::Stopped(stop))) => return Ok(Some(stop)),
            Some(_) => return Ok(None),
            None => {}
        }
        let timeout = match Status::of(tid).unwrap_or_default().state() {
            'Z' | 'X' => return Ok(None),
            'R' | 't' => BUSY_TIMEOUT,
            _ => STUCK_TIMEOUT,
        };
        ensure!(began.elapsed() < timeout, "its thread {tid} is busy in the kernel; try again");
        sleep((began.elapsed() / 8).clamp(Duration::from_micros(20), Duration::from_millis(10)));
    }
}

/// A stopped thread as the program has left it. `None` if it has ended.
pub fn describe(tid: u32) -> Result<Option<Thread>> {
    deadline::extend()?;
    let general = ptrace::getregs(pid(tid)).map(|now| calls::program_registers(tid, now));
    let read = general.and_then(|general| arch::read_registers(pid(tid), general));
    if matches!(read, Err(Errno::ESRCH)) {
        return Ok(None);
    }
    let (registers, vectors) = read.context("can't read its registers")?;
    let name = Status::of(tid).unwrap_or_default().field("Name").to_owned();
    Ok(Some(Thread { tid, name, registers, vectors }))
}
