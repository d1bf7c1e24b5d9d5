//! Holds an exiting process until the collector has looked into it, if the collector wants that.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::layout::{self, gate, split};

use crate::loader::next;
use crate::output::collector_is_gone;
use crate::process::{self, header};

/// For how long the collector may show no sign of life.
const PATIENCE_NANOS: u64 = 3_000_000_000;
/// The same when only resident memory is to be measured, which nobody has asked for.
const SHORT_PATIENCE_NANOS: u64 = 1_000_000_000;
const NAP: Duration = Duration::from_millis(20);

unsafe extern "C" {
    fn __cxa_atexit(
        run: extern "C" fn(*mut c_void),
        with: *mut c_void,
        owner: *mut c_void,
    ) -> c_int;
}

/// Other libraries' destructors may follow this one. A handler that is added now runs after them all.
#[used]
#[unsafe(link_section = ".fini_array")]
static HOLD_LAST: extern "C" fn() = {
    extern "C" fn handler(_: *mut c_void) {
        hold();
        process::leave_if_init();
    }
    extern "C" fn destructor() {
        if is_wanted() || is_split_wanted() || process::is_init() {
            // SAFETY: the handler stays valid, as the library is never unloaded.
            unsafe { __cxa_atexit(handler, null_mut(), null_mut()) };
        }
    }
    destructor
};

fn is_wanted() -> bool {
    process::session().is_some_and(|session| session.hold_exit)
        && is_recording()
        && process::is_own_image()
}

fn is_split_wanted() -> bool {
    is_recording()
        && header().split.load(Relaxed) == split::WANTED
        && is_last_thread()
        && process::is_own_image()
}

/// Other threads would run on during the wait, among objects that have been destroyed. glibc has
/// exported its count of them, for debuggers, since 2.34.
fn is_last_thread() -> bool {
    let count = next::THREAD_COUNT.address() as *const AtomicU32;
    // SAFETY: it is an `unsigned int` of the C library, which changes it atomically.
    unsafe { count.as_ref() }.is_some_and(|count| count.load(Relaxed) == 1)
}

fn is_recording() -> bool {
    matches!(process::gate(), gate::EXACT | gate::SAMPLING)
}

#[inline(never)]
pub fn hold() {
    // The exchange pairs with the load in `awaits_split`.
    if is_split_wanted()
        && header().split.compare_exchange(split::WANTED, split::WAITING, Release, Relaxed).is_ok()
    {
        wait_while(&header().split, split::WAITING, SHORT_PATIENCE_NANOS);
    }
    if !is_wanted() {
        return;
    }
    let header = header();
    header.exit_frame.store(&raw const header as u64, Relaxed);
    // Pairs with the collector's load before it reads `exit_frame`.
    header.exit_held.store(1, Release);
    wait_while(&header.exit_held, 1, PATIENCE_NANOS);
}

fn wait_while(word: &AtomicU32, value: u32, patience: u64) {
    let (header, mut since) = (header(), monotonic_nanos());
    header.ring_bell();
    let mut beat = header.heartbeat.load(Relaxed);
    while word.load(Relaxed) == value && is_recording() {
        layout::wait(word, value, Some(NAP));
        let (now, latest) = (monotonic_nanos(), header.heartbeat.load(Relaxed));
        if latest != beat {
            (beat, since) = (latest, now);
        } else if now - since > patience || collector_is_gone() {
            return;
        }
    }
}
