//! Gives the collector its last look at an exiting process, in such a way that none of the
//! program's code runs during a wait that follows its exit handlers.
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

use heaptrace_shared::layout::{exit_stop, split};

use super::Detour;
use super::hold::wait_while;
use super::streams::{self, Flush};
use crate::arch::Caller;
use crate::loader::next::{self, call_next};
use crate::local::{INTERNAL, local};
use crate::output::is_stalled;
use crate::process::sandbox::{self, Allowed};
use crate::process::{self, header};
use crate::sys;

const LONGEST_FOR_SPLIT: Duration = Duration::from_secs(1);
const LONGEST_FOR_ANSWER: Duration = Duration::from_secs(3);

unsafe extern "C" {
    fn on_exit(run: extern "C" fn(c_int, *mut c_void), with: *mut c_void) -> c_int;
    fn __cxa_thread_atexit_impl(
        run: extern "C" fn(*mut c_void),
        with: *mut c_void,
        owner: *const c_void,
    ) -> c_int;
}

/// The memory that glibc takes to remember a handler is not the program's.
fn unrecorded(register: impl FnOnce()) {
    let busy = local().busy.replace(INTERNAL);
    sys::keeping_errno(register);
    local().busy.set(busy);
}

/// After `main`, glibc calls its own `exit`, past our hook. That runs the thread's destructors first.
pub fn notice_return_from_main() {
    extern "C" fn destructor(_: *mut c_void) {
        begin();
    }
    let may_need_graph = process::session().is_some_and(|it| it.takes_graphs || it.paused);
    if may_need_graph || process::is_collectors_init() {
        let owner = destructor as *const c_void;
        // SAFETY: the destructor stays valid, as the library is never unloaded.
        unrecorded(|| _ = unsafe { __cxa_thread_atexit_impl(destructor, null_mut(), owner) });
    }
}

/// The same from any thread of a running program: the latest exit handler runs first.
pub fn notice_exit_after_attach() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int, _: *mut c_void) {
        begin();
    }
    if !IS_REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handler stays valid, as the library is never unloaded.
        unrecorded(|| _ = unsafe { on_exit(handler, null_mut()) });
    }
}

export_with_detour!("exit", exit);

extern "C" fn exit(_: usize, _: usize, _: Caller) -> Detour {
    process::ensure_started();
    begin();
    Detour::to(next::EXIT.address())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    process::ensure_started();
    stamp_unless_init();
    begin();
    end(false);
    // SAFETY: it is the program's call, passed on.
    unsafe { call_next!(EXIT_NOW(status) -> !) }
}

/// Other libraries' destructors may follow this one. A handler that is added now runs after them all.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = {
    extern "C" fn handler(_: c_int, _: *mut c_void) {
        end(true);
    }
    extern "C" fn destructor() {
        stamp_unless_init();
        if is_graph_wanted() || is_split_wanted() || process::is_collectors_init() {
            // SAFETY: the handler stays valid, as the library is never unloaded.
            unrecorded(|| _ = unsafe { on_exit(handler, null_mut()) });
        }
    }
    destructor
};

/// The stamp of process 1 ends the recording, so it comes last of all.
fn stamp_unless_init() {
    if !process::is_collectors_init() {
        process::stamp_exit();
    }
}

fn is_graph_wanted() -> bool {
    process::session().is_some_and(|session| session.takes_graphs) && process::is_open()
}

fn is_split_wanted() -> bool {
    process::is_open() && header().is_split_wanted() && !is_stalled()
}

fn may_wait() -> bool {
    sandbox::allows_exit_wait() && process::is_own_image()
}

/// glibc has exported its count of threads, for debuggers, since 2.34.
fn is_last_thread() -> bool {
    let count = next::THREAD_COUNT.address() as *const AtomicU32;
    // SAFETY: it is an `unsigned int` of the C library, which changes it atomically.
    match unsafe { count.as_ref() } {
        Some(count) => count.load(Relaxed) <= 1,
        // The folder has a link for each thread, and two of its own.
        None => {
            rustix::fs::statat(rustix::fs::CWD, c"/proc/self/task", rustix::fs::AtFlags::empty())
                .is_ok_and(|folder| folder.st_nlink == 3)
        }
    }
}

fn begin() {
    let needs_stop = is_graph_wanted() || (process::is_collectors_init() && process::is_open());
    if needs_stop && may_wait() && !is_last_thread() {
        ask_for_stop();
    }
}

#[inline(never)]
fn end(will_flush: bool) {
    let is_init = process::is_collectors_init();
    let is_arranged = || header().exit_stop.load(Relaxed) == exit_stop::ARRANGED;
    if !(is_graph_wanted() || is_split_wanted() || is_init) || is_arranged() {
        return;
    }
    if !(may_wait() && is_last_thread()) {
        if is_graph_wanted() && process::is_own_image() {
            change_exit_stop(exit_stop::UNASKED, exit_stop::MISSED);
        }
        if is_init {
            process::stamp_exit();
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
        process::stamp_exit();
        if sandbox::allows(Allowed::Everything) {
            process::outlive_collector();
        }
    }
    // But for our wait, signals would have come after the end of the process, or during its flush.
    sys::discard_signals(match if will_flush { streams::last_flush() } else { Flush::Immediate } {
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
