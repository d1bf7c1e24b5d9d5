//! Starts and stops recording in a program that is already running.
//!
//! The collector makes one thread call [`heaptrace_attach`], outside the allocator and with the
//! lock of glibc's loader held.

mod earlier;

use std::ffi::{CStr, c_char};

use heaptrace_shared::attach::{flag, outcome};
use heaptrace_shared::layout::mode;
use heaptrace_shared::patch::Unpatched;
use heaptrace_shared::session::Session;

use crate::loader::{musl, next, redirect};
use crate::patch;
use crate::record::{ensure_started, follow_any_fork, switch, thread};
use crate::session::environment::{Preload, adjust_own_environment};
use crate::session::{self, connection, current_session, exit, identity, obstacles};
use crate::sys::{self, CriticalSection, critical_section};
use crate::unwind::modules;

/// See [`heaptrace_shared::attach`].
#[unsafe(no_mangle)]
unsafe extern "C" fn heaptrace_attach(
    session: *const c_char,
    library: *const c_char,
    flags: usize,
) -> isize {
    ensure_started();
    follow_any_fork(false);
    if session.is_null() {
        return critical_section(leave);
    }
    // SAFETY: the collector passes two C strings.
    let (text, library) = unsafe { (CStr::from_ptr(session).to_bytes(), CStr::from_ptr(library)) };
    let Some(session) = Session::parse(text) else { return outcome::OTHER_VERSION };
    if flags & flag::PREPARE != 0 {
        return critical_section(|section| {
            match recorder(&session) {
                Recorder::Another => return outcome::ALREADY_RECORDED,
                Recorder::This => {}
                // A collector that was killed may have left it on.
                Recorder::None => {
                    switch::disconnect(section);
                    modules::forget_all(section);
                }
            }
            patch::reserve_for_tracer(section);
            outcome::DONE
        });
    }
    // This takes the allocator's locks, which a thread that waits for the critical section may hold.
    let earlier_bytes = earlier::bytes_in_use(flags & flag::MAY_MEASURE != 0);
    exit::notice_exit_after_attach();
    thread::note_signal_stack_after_attach();
    if sys::is_musl() && !next::is_preloaded() {
        // Its lock can't be held from outside. So a library that is being loaded meanwhile either
        // finds the hooks by itself, or is waited for and then redirected.
        critical_section(|_| redirect::later_lookups());
        musl::wait_for_loading();
    }
    critical_section(|section| {
        let unpatched = Unpatched::from_byte((flags >> flag::UNPATCHED_SHIFT) as u8);
        match recorder(&session) {
            Recorder::Another => return outcome::ALREADY_RECORDED,
            Recorder::This => {
                unpatched.into_iter().for_each(obstacles::note_unpatched);
                return outcome::DONE;
            }
            Recorder::None => obstacles::set_unpatched(unpatched),
        }
        patch::pass_calls_silently(section);
        if !next::is_preloaded() {
            // The hooks only pass calls on until all are in place, or a free could go unseen.
            switch::disconnect(section);
            session::MAPPING_LOG.clear();
            if !redirect::everything() {
                redirect::undo();
                return outcome::CANNOT_REDIRECT;
            }
            identity::rename_library(library);
        }
        match switch::to_session(section, text, earlier_bytes) {
            Ok(()) => outcome::DONE,
            Err(error) => {
                leave(section);
                -error.raw_os_error() as isize
            }
        }
    })
}

/// Which session's collector has the process.
enum Recorder {
    None,
    This,
    Another,
}

fn recorder(session: &Session) -> Recorder {
    match current_session().filter(|_| has_collector()) {
        None => Recorder::None,
        Some(present) if present.id == session.id => Recorder::This,
        Some(_) => Recorder::Another,
    }
}

fn leave(section: CriticalSection) -> isize {
    if has_collector() {
        return outcome::ALREADY_RECORDED;
    }
    switch::disconnect(section);
    if !next::is_preloaded() {
        redirect::undo();
        // `system` and `popen` have left our variables there.
        adjust_own_environment(Preload::Remove);
    }
    outcome::DONE
}

/// Whether a collector that is alive records the process, or has it paused.
fn has_collector() -> bool {
    session::mode() != mode::OFF
        && current_session().is_some_and(|it| connection::reach(it).is_ok())
}
