//! Holds an exiting process until the collector has looked into it, if the collector wants that.
//!
//! Other threads would run on during the wait, among objects that have been destroyed. So where
//! there are any, the wait comes last of all, and they are halted first.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use heaptrace_shared::layout::split;

use super::halt;
use super::hold::{PATIENCE_NANOS, SHORT_PATIENCE_NANOS, wait_while};
use crate::loader::next;
use crate::output::is_stalled;
use crate::process::sandbox::{self, Allowed};
use crate::process::{self, header};
use crate::sys;

unsafe extern "C" {
    fn on_exit(run: extern "C" fn(c_int, *mut c_void), with: *mut c_void) -> c_int;
    fn __cxa_finalize(owner: *mut c_void);
    fn fcloseall() -> c_int;
}

/// Other libraries' destructors may follow this one. A handler that is added now runs after them all.
#[used]
#[unsafe(link_section = ".fini_array")]
static HOLD_LAST: extern "C" fn() = {
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        // SAFETY: it is all that `exit` has left to do: the oldest handlers, and the streams.
        hold(status, || unsafe {
            __cxa_finalize(null_mut());
            fcloseall();
        });
    }
    extern "C" fn destructor() {
        if is_graph_wanted() || is_split_wanted() || process::is_init() {
            // SAFETY: the handler stays valid, as the library is never unloaded.
            unsafe { on_exit(handler, null_mut()) };
        }
    }
    destructor
};

fn is_graph_wanted() -> bool {
    process::session().is_some_and(|session| session.hold_exit)
        && process::is_open()
        && process::is_own_image()
}

fn is_split_wanted() -> bool {
    process::is_open()
        && header().split.load(Relaxed) == split::WANTED
        && !is_stalled()
        && process::is_own_image()
}

/// glibc has exported its count of threads, for debuggers, since 2.34. Before that there may be more.
fn is_last_thread() -> bool {
    let count = next::THREAD_COUNT.address() as *const AtomicU32;
    // SAFETY: it is an `unsigned int` of the C library, which changes it atomically.
    unsafe { count.as_ref() }.is_some_and(|count| count.load(Relaxed) == 1)
}

/// May call `finish`, and end the process itself.
#[inline(never)]
pub fn hold(status: c_int, finish: impl FnOnce()) {
    if is_graph_wanted() || is_split_wanted() {
        if is_last_thread() {
            wait();
        } else if sandbox::allows(Allowed::Everything) && next::has_plain_exit() {
            finish();
            if halt::other_threads() {
                wait();
            } else {
                forgo_graph();
            }
            process::leave_if_init();
            // SAFETY: the program is at its end.
            _ = unsafe { sys::syscall(libc::SYS_exit_group, [status as usize, 0, 0, 0]) };
        } else {
            forgo_graph();
        }
    }
    process::leave_if_init();
}

fn wait() {
    if is_split_wanted() {
        wait_for_split();
    }
    if is_graph_wanted() {
        let header = header();
        header.exit_frame.store(&raw const header as u64, Relaxed);
        // Pairs with the collector's load before it reads `exit_frame`.
        header.exit_held.store(1, Release);
        wait_while(&header.exit_held, 1, PATIENCE_NANOS);
    }
}

fn forgo_graph() {
    header().forgoes_graph.store(is_graph_wanted().into(), Relaxed);
}

fn wait_for_split() {
    // Pairs with the load in `awaits_split`.
    if header().split.compare_exchange(split::WANTED, split::WAITING, Release, Relaxed).is_ok() {
        wait_while(&header().split, split::WAITING, SHORT_PATIENCE_NANOS);
    }
}
