//! Starts the library in a process: after `exec`, after `dlopen` by the collector, or after `fork`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use heaptrace_shared::layout::mode;
use heaptrace_shared::session::Session;

use super::{sampler, thread};
use crate::loader::next::{self, call_next};
use crate::loader::{self, aliases, operators, redirect};
use crate::patch;
use crate::session::connection::{self, Beginning};
use crate::session::sandbox::{self, Work};
use crate::session::{self, current_session, header, identity, launch};
use crate::sys::{self, CriticalSection, INTERNAL, critical_section, local};
use crate::unwind::{self, modules};

/// The functions that hooks pass their calls on to are known. Stays set in a child.
static STARTED: AtomicBool = AtomicBool::new(false);

/// Runs before anything else in the library: as its constructor, or in the first hook if that
/// comes sooner.
#[inline]
pub fn ensure_started() {
    if !STARTED.load(Acquire) && local().busy.get() != INTERNAL {
        critical_section(start);
    }
}

fn start(section: CriticalSection) {
    if STARTED.load(Relaxed) {
        return;
    }
    if sys::is_musl() {
        // Or another thread's `dlopen` would hide the C library from the lookups.
        loader::musl::note_running(start as *const () as usize);
    }
    next::resolve();
    loader::find_loader();
    operators::choose_routes();
    aliases::choose_routes();
    redirect::hide_optional_exports();
    unwind::find_main_stack();
    identity::learn();
    let can_follow_forks = sys::wipe_on_fork();
    watch_forks();
    match launch::wants_tracing() {
        true if can_follow_forks => launch::find_session(),
        true => sys::give_up([b"the kernel is older than Linux 4.14", b"", b""]),
        false => {}
    }
    sys::first_epoch(|| connect(section, false));
    unwind::files::stamp_executable(section);
    patch::at_start(section);
    STARTED.store(true, Release);
}

fn watch_forks() {
    let (none, handler) = (0usize, in_forked_child as unsafe extern "C" fn());
    // SAFETY: the handler stays valid, as the library is never unloaded.
    unsafe {
        match sys::weak_imports().at_fork.filter(|_| !sys::is_musl()) {
            Some(register) => register(None, None, Some(handler), std::ptr::null()),
            None => call_next!(AT_FORK(none, none, handler) -> std::ffi::c_int),
        }
    };
}

/// Connects a child at once, before it can change its root, limits or namespaces.
extern "C" fn in_forked_child() {
    sys::wipe_now();
    follow_any_fork(local().busy.get() != 0);
}

/// Connects this process if it is a new child, also one of a fork that ran no handlers. `in_hook`
/// says that a hook is using the thread's ring.
pub fn follow_any_fork(in_hook: bool) {
    if sys::epoch() == 0 && sandbox::allows(Work::Record) {
        critical_section(|section| {
            if sys::epoch() == 0 {
                thread::drop_inherited(section, in_hook);
                sys::first_epoch(|| connect(section, true));
            }
        });
    }
}

fn connect(section: CriticalSection, forked: bool) {
    sampler::restart();
    modules::announce_again(section);
    // After a fork the header is still the parent's.
    header().permit.0.forbid();
    let mut inherited = session::mode();
    if inherited == mode::STARTING && identity::join(header().next_session(&mut [0; 256])) {
        inherited = current_session().map_or(mode::OFF, Session::recording_mode);
    }
    let wanted = current_session().and_then(|session| match forked {
        false => {
            Some((session, if session.paused { mode::PAUSED } else { session.recording_mode() }))
        }
        true => {
            (session.children && inherited != mode::OFF && sandbox::allows(Work::FollowChildren))
                .then_some((session, inherited))
        }
    });
    _ = connection::replace(
        section,
        wanted,
        if forked { Beginning::Fork } else { Beginning::Exec },
    );
}
