//! Starts and stops recording in a program that is already running.
//!
//! The collector makes one thread call [`heaptrace_attach`], outside the allocator and with the
//! loader's lock held. A paused program needs no such call: its next hook finds a new session in
//! the shared header.

mod earlier;
mod redirect;
mod writable;

use std::ffi::{CStr, c_char};

use heaptrace_shared::attach::outcome;
use heaptrace_shared::layout::mode;
use heaptrace_shared::session::Session;
pub use redirect::{original, withdraw};

use crate::arch::Caller;
use crate::exclusive::{State, exclusive};
use crate::hooks::{self, Detour, Preload};
use crate::loader::next;
use crate::local::{INTERNAL, local};
use crate::process;
use crate::process::sandbox::{self, Allowed};

/// See [`heaptrace_shared::attach`].
#[unsafe(no_mangle)]
unsafe extern "C" fn heaptrace_attach(
    session: *const c_char,
    library: *const c_char,
    may_measure: usize,
) -> isize {
    process::ensure_started();
    process::ensure_image(false);
    if session.is_null() {
        return exclusive(leave);
    }
    // SAFETY: the collector passes two C strings.
    let (text, library) = unsafe { (CStr::from_ptr(session).to_bytes(), CStr::from_ptr(library)) };
    let Some(session) = Session::parse(text) else { return outcome::OTHER_VERSION };
    // This takes the allocator's locks, which a thread that waits for `exclusive` may hold.
    let earlier_bytes = earlier::bytes_in_use(may_measure != 0);
    hooks::notice_exit_after_attach();
    hooks::notice_signal_stack_after_attach();
    exclusive(|state| {
        if process::has_collector() {
            let same = process::session().is_some_and(|present| present.id == session.id);
            return if same { outcome::DONE } else { outcome::ALREADY_RECORDED };
        }
        if !next::is_preloaded() {
            // The hooks only pass calls on until all are in place, or a free could go unseen.
            process::disconnect(state);
            if !redirect::everything() {
                redirect::undo();
                return outcome::CANNOT_REDIRECT;
            }
            process::rename_library(library);
        }
        match process::switch(state, text, earlier_bytes) {
            Ok(()) => outcome::DONE,
            Err(error) => {
                leave(state);
                -error.raw_os_error() as isize
            }
        }
    })
}

fn leave(state: &mut State) -> isize {
    if process::has_collector() {
        return outcome::ALREADY_RECORDED;
    }
    process::disconnect(state);
    if !next::is_preloaded() {
        redirect::undo();
        // `system` and `popen` have left our variables there.
        hooks::adjust_own_environment(Preload::Remove);
    }
    outcome::DONE
}

/// Ends a pause, for the mode [`mode::STARTING`], or waits for the thread that is doing so.
#[cold]
#[inline(never)]
pub fn wake() {
    if !sandbox::allows(Allowed::Everything) {
        return sandbox::stay_paused();
    }
    if local().busy.get() == INTERNAL {
        return;
    }
    process::ensure_image(false);
    if !process::is_own_image() {
        return;
    }
    exclusive(|state| {
        if process::mode() == mode::STARTING {
            let mut text = [0; 256];
            _ = process::switch(state, process::header().next_session(&mut text), 0);
        }
    });
}

export_with_detour!("dlopen", dlopen);

/// A deep-bound library looks in its own dependencies first, and would find the C library's
/// `malloc` before ours. The real function goes by its caller's search path, so we jump to it.
extern "C" fn dlopen(_: usize, flags: usize, _: Caller) -> Detour {
    process::ensure_started();
    let is_deep = flags & libc::RTLD_DEEPBIND as usize != 0;
    if is_deep && process::mode() != mode::OFF && sandbox::allows(Allowed::Recording) {
        exclusive(|_| redirect::later_lookups());
    }
    Detour::to(next::DLOPEN.or_find("dlopen"))
}
