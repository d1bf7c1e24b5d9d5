//! Lets the collector measure an exiting process and take its last heap graph. None of the
//! program's code may run during a wait that follows its exit handlers.
//!
//! ```text
//!   exit:  begin -> atexit handlers, destructors -> end -> stdio is flushed -> exit_group
//! ```
//!
//! A process with one thread waits in [`end`], with its signals blocked. One with more threads can't
//! wait there, and by default waits nowhere. If it needs a heap graph, it asks in [`begin`] to be
//! stopped from outside, which the kernel then does once `exit_group` has ended every thread's work.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::layout::{exit_stop, split};
use heaptrace_shared::musl;
use rustix::event::{Timespec, poll};
use rustix::fs::{AtFlags, CWD, statat};
use rustix::process::{WaitId, WaitIdOptions, test_kill_process, waitid};

use super::connection::collector_pid;
use super::header::{header, is_recording};
use super::heartbeat::{is_stalled, wait_while};
use super::identity::current_session;
use super::sandbox::{self, Work};
use super::stdio::{self, Flush};
use crate::loader::next;
use crate::sys::{self, ExitHandler, INTERNAL, local};

const LONGEST_FOR_SPLIT: Duration = Duration::from_secs(1);
const LONGEST_FOR_ANSWER: Duration = Duration::from_secs(3);
const LONGEST_FOR_TRACE: Duration = Duration::from_secs(10);

unsafe extern "C" {
    fn __cxa_atexit(run: ExitHandler, with: *mut c_void, owner: *const c_void) -> c_int;
}

/// The handler ignores its arguments.
fn at_exit(handler: ExitHandler) {
    // SAFETY: the handler stays valid, as the library is never unloaded.
    unrecorded(|| unsafe {
        match sys::weak_imports().on_exit.filter(|_| !sys::is_musl()) {
            Some(on_exit) => on_exit(handler, null_mut()),
            None => __cxa_atexit(handler, null_mut(), null_mut()),
        };
    });
}

/// The memory that glibc takes to remember a handler is not the program's.
fn unrecorded(register: impl FnOnce()) {
    let busy = local().busy.replace(INTERNAL);
    sys::keeping_errno(register);
    local().busy.set(busy);
}

/// After `main`, glibc calls its own `exit`, not our hook. That runs the thread's destructors first.
pub fn notice_return_from_main() {
    extern "C" fn destructor(_: *mut c_void) {
        begin();
    }
    let may_need_graph = current_session().is_some_and(|it| it.takes_graphs || it.paused);
    if let Some(register) = sys::weak_imports().at_thread_exit.filter(|_| !sys::is_musl())
        && (may_need_graph || is_collectors_init())
    {
        let owner = destructor as *const c_void;
        // SAFETY: the destructor stays valid, as the library is never unloaded.
        unrecorded(|| _ = unsafe { register(destructor, null_mut(), owner) });
    }
}

/// After an attach, notices an exit from any thread: the latest exit handler runs first.
pub fn notice_exit_after_attach() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int, _: *mut c_void) {
        begin();
    }
    if !IS_REGISTERED.swap(true, Relaxed) {
        at_exit(handler);
    }
}

/// For `_exit`, which runs no handlers.
pub fn exit_now() {
    stamp_unless_init();
    begin();
    end(false);
}

/// For the library's destructor. Other libraries' may follow it, but a handler that is added now
/// runs after them all. musl takes no handler now, but ends a preloaded library last.
pub extern "C" fn prepare_end() {
    extern "C" fn handler(_: c_int, _: *mut c_void) {
        end(true);
    }
    stamp_unless_init();
    if sys::is_musl() {
        end(true);
    } else if is_graph_wanted() || is_split_wanted() || is_collectors_init() {
        at_exit(handler);
    }
}

/// Whether this is process 1 of the collector's PID namespace, whose end kills the collector.
fn is_collectors_init() -> bool {
    sys::owner_pid() == 1 && collector_pid().is_some()
}

/// Tells the collector when the process's blocks stop counting as live.
fn stamp_exit() {
    if let Some(session) = sandbox::own_session() {
        header().exit_stamp.store(session.clock.now(), Relaxed);
    }
}

/// The stamp of process 1 ends the recording, so it comes last of all.
fn stamp_unless_init() {
    if !is_collectors_init() {
        stamp_exit();
    }
}

fn is_graph_wanted() -> bool {
    current_session().is_some_and(|session| session.takes_graphs) && is_recording()
}

fn is_split_wanted() -> bool {
    is_recording() && header().is_split_wanted() && !is_stalled()
}

fn may_wait() -> bool {
    sandbox::allows(Work::WaitAtExit) && sys::owns_memory()
}

/// glibc has exported its count of threads, for debuggers, since 2.34.
fn is_last_thread() -> bool {
    if sys::is_musl() {
        // SAFETY: the handle is the calling thread's.
        return unsafe {
            let handle = libc::pthread_self() as usize;
            sys::musl_thread_field(handle, musl::thread::NEXT) == handle
        };
    }
    let count = next::THREAD_COUNT.address() as *const AtomicU32;
    // SAFETY: it is an `unsigned int` of the C library, which changes it atomically.
    match unsafe { count.as_ref() } {
        Some(count) => count.load(Relaxed) <= 1,
        // The folder has a link for each thread, and two of its own.
        None => statat(CWD, c"/proc/self/task", AtFlags::empty()).is_ok_and(|it| it.st_nlink == 3),
    }
}

pub fn begin() {
    let needs_stop = is_graph_wanted() || (is_collectors_init() && is_recording());
    if needs_stop && may_wait() && !is_last_thread() {
        ask_for_stop();
    }
}

#[inline(never)]
fn end(will_flush: bool) {
    let is_init = is_collectors_init();
    let is_arranged = || header().exit_stop.load(Relaxed) == exit_stop::ARRANGED;
    if !(is_graph_wanted() || is_split_wanted() || is_init) || is_arranged() {
        return;
    }
    if !(may_wait() && is_last_thread()) {
        if is_graph_wanted() && sys::owns_memory() {
            change_exit_stop(exit_stop::UNASKED, exit_stop::MISSED);
        }
        if is_init {
            stamp_exit();
        }
        return;
    }
    let mask = sys::swap_signal_mask(u64::MAX);
    if is_graph_wanted() {
        ask_for_stop();
    }
    if !is_arranged() && is_split_wanted() {
        wait_for_split();
    }
    if !is_arranged() && is_init {
        stamp_exit();
        if sandbox::allows(Work::FollowChildren) {
            outlive_collector();
        }
    }
    // But for our wait, signals would have come after the end of the process, or during its flush.
    sys::discard_signals(match if will_flush { stdio::last_flush() } else { Flush::Immediate } {
        // musl ends an attached library first, and the program's destructors are still to run.
        _ if will_flush && sys::is_musl() && !crate::loader::next::is_preloaded() => 0,
        Flush::Immediate => !mask,
        Flush::MayBlock => !mask & sys::caught_signals(),
        Flush::Blocks => 0,
    });
    sys::swap_signal_mask(mask);
}

fn change_exit_stop(old: u32, new: u32) {
    _ = header().exit_stop.compare_exchange(old, new, Relaxed, Relaxed);
}

fn ask_for_stop() {
    change_exit_stop(exit_stop::UNASKED, exit_stop::ASKED);
    wait_while(&header().exit_stop, exit_stop::ASKED, LONGEST_FOR_ANSWER);
    change_exit_stop(exit_stop::ASKED, exit_stop::MISSED);
}

fn wait_for_split() {
    // Pairs with the load in `awaits_split`.
    if header().split.compare_exchange(split::WANTED, split::WAITING, Release, Relaxed).is_ok() {
        wait_while(&header().split, split::WAITING, LONGEST_FOR_SPLIT);
    }
}

/// When process 1 ends, the kernel kills its whole namespace. A collector in there finishes the
/// trace as soon as it sees that we are exiting.
fn outlive_collector() {
    let Some(pid) = collector_pid() else { return };
    let deadline = monotonic_nanos() + LONGEST_FOR_TRACE.as_nanos() as u64;
    // One that a later process has started becomes our child, and stays until it is reaped.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_alive = || {
        test_kill_process(pid) != Err(rustix::io::Errno::SRCH)
            && !matches!(waitid(WaitId::Pid(pid), options), Ok(Some(_)))
    };
    header().wake_collector();
    while is_alive() && monotonic_nanos() < deadline {
        _ = poll(&mut [], Some(&Timespec { tv_sec: 0, tv_nsec: 2_000_000 }));
    }
}
