//! Stops threads now, and hides each stop from the system call that it interrupts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};

use super::calls::{CallRepair, Sleep};
use super::deadline;
use super::tracee::{self, Event, Stop};
use crate::process::memory::Memory;
use crate::process::procfs::{pid, thread_ids};

/// Dropping it lets the thread go on. If we die, the kernel does the same.
pub struct StoppedThread {
    pub tid: u32,
    stop: Stop,
    /// Where the process has the code with which a thread finishes its system call.
    pub resume_code: Option<u64>,
}

/// Stops all threads of a process, which is the only one that this tracer deals with.
pub fn all_threads(
    pid: u32,
    resume_code: impl Fn(&StoppedThread) -> Option<u64>,
) -> Result<Vec<StoppedThread>> {
    static IS_REAPING: AtomicBool = AtomicBool::new(false);
    if !IS_REAPING.load(Relaxed) {
        thread::Builder::new().spawn(move || reap_ended_threads(pid))?;
        IS_REAPING.store(true, Relaxed);
    }
    let mut threads = Vec::new();
    for tids in tracee::new_threads(pid) {
        threads.extend(stop(&tids, tracee::explain_refusal, &resume_code)?);
    }
    threads.sort_by_key(|thread| thread.tid);
    Ok(threads)
}

/// Keeps one thread stopped during `work`. `None` if it has ended, or if ptrace fails and `refused`
/// sees no error in that. `resume_code` may write that code to the process.
pub fn one_thread<T>(
    tid: u32,
    refused: impl Fn(Errno) -> Result<()>,
    resume_code: impl Fn(&StoppedThread) -> Option<u64>,
    work: impl FnOnce(&StoppedThread) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let refused = |_, error| {
        deadline::lift();
        refused(error).map(|()| false)
    };
    let result = match stop(&[tid], refused, resume_code)?.pop() {
        Some(thread) => work(&thread),
        None => {
            // Its parent learns of its end only once we have reaped it.
            tracee::next_event(Some(tid), 0);
            Ok(None)
        }
    };
    deadline::lift();
    result
}

/// Interrupts all `tids` before it waits for any. Leaves out the threads that have ended.
fn stop(
    tids: &[u32],
    refused: impl Fn(u32, Errno) -> Result<bool>,
    resume_code: impl Fn(&StoppedThread) -> Option<u64>,
) -> Result<Vec<StoppedThread>> {
    let sleeps = tids.iter().map(|&tid| Sleep::before_stop(tid)).collect::<Result<Vec<_>>>()?;
    let mut seized = Vec::new();
    let seizing = tids.iter().zip(sleeps).try_for_each(|(&tid, sleep)| {
        if tracee::seize(tid, Options::empty(), &refused)? {
            seized.push((tid, sleep));
        }
        anyhow::Ok(())
    });
    // An ignored signal is queued for a traced thread. If that has stopped, it wakes another, whose
    // call can be repaired only if it is traced too.
    seized.iter().for_each(|&(tid, _)| _ = ptrace::interrupt(pid(tid)));
    let (began, mut repair) = (Instant::now(), CallRepair::default());
    let wait = |(tid, sleep)| {
        Ok(tracee::wait_for_stop(tid, began)?.map(|stop| {
            let mut thread = StoppedThread { tid, stop, resume_code: None };
            thread.resume_code = resume_code(&thread);
            repair.repair(tid, sleep, thread.resume_code);
            thread
        }))
    };
    // Each is waited for even after a failure, because its system call may need repair.
    let stopped: Vec<Result<_>> = seized.into_iter().map(wait).collect();
    seizing?;
    stopped.into_iter().filter_map(Result::transpose).collect()
}

impl StoppedThread {
    /// It stopped for no other reason than that we asked.
    pub fn was_only_interrupted(&self) -> bool {
        self.stop == Stop::INTERRUPTED
    }

    pub fn signal_mask(&self) -> Option<u64> {
        let mut mask = 0u64;
        // SAFETY: the request writes that many bytes.
        let result =
            unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, self.tid, 8usize, &raw mut mask) };
        (result == 0).then_some(mask)
    }

    pub fn set_signal_mask(&self, mask: u64) {
        // SAFETY: the request reads that many bytes.
        unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, self.tid, 8usize, &raw const mask) };
    }

    /// Writes code of whole words to a read-only page, unless `memory` has it there already.
    pub fn write_code(&self, memory: &dyn Memory, address: u64, code: &[u8]) -> Option<()> {
        if memory.array(address, code.len()).as_deref() != Some(code) {
            for (address, &word) in (address..).step_by(8).zip(code.as_chunks().0) {
                ptrace::write(pid(self.tid), address as _, i64::from_ne_bytes(word)).ok()?;
            }
        }
        Some(())
    }
}

impl Drop for StoppedThread {
    fn drop(&mut self) {
        tracee::resume(libc::PTRACE_DETACH, self.tid, self.stop);
    }
}

/// Keeps an `exec` from deadlocking with us: it waits until the threads that it has ended are reaped,
/// and meanwhile blocks our call to seize another.
fn reap_ended_threads(pid: u32) {
    loop {
        thread::sleep(Duration::from_millis(20));
        for tid in thread_ids(pid).into_iter().filter(|&tid| tid != pid) {
            if let Some((_, Event::Ended)) = tracee::next_event(Some(tid), libc::WNOWAIT) {
                tracee::next_event(Some(tid), 0);
            }
        }
    }
}
