//! The process image: starting up, following `fork`, and what all its threads share.

mod connection;
mod identity;
mod launch;
pub mod sandbox;
mod startup;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use connection::Beginning;
#[cfg(target_arch = "x86_64")]
pub use connection::HEADER;
pub use connection::{Connection, header};
use heaptrace_shared::layout::mode;
use heaptrace_shared::program::Obstacle;
use heaptrace_shared::session::{self, Session};
use heaptrace_shared::{COLLECTOR_NOTE, PROTOCOL};
pub use identity::{identity, rename_library};
pub use launch::outlive_collector;
use rustix::mm::{self, Advice};
use sandbox::Allowed;
pub use startup::{Strings, environ, environment, stack_end, strings, variable};

use crate::arch::Pages;
use crate::exclusive::{State, exclusive};
use crate::loader::{self, Image, next};
use crate::local::{INTERNAL, local};
use crate::{hooks, output, sys, unwind};

/// The kernel zeroes this in a child, which shows a fork without a system call.
pub struct Unforked {
    pub lock: AtomicU32,
    /// Changes whenever threads must look again at what they have cached. 0 until this image has
    /// started.
    epoch: AtomicU32,
    pid: AtomicU32,
}

pub static UNFORKED: Pages<Unforked> =
    Pages(Unforked { lock: AtomicU32::new(0), epoch: AtomicU32::new(0), pid: AtomicU32::new(0) });

/// The next functions are known. Stays set in a child.
static STARTED: AtomicBool = AtomicBool::new(false);
static NO_COLLECTOR: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn mode() -> u32 {
    header().mode.0.load(Relaxed)
}

/// Whether the mode lets events through.
#[inline(always)]
pub fn is_open() -> bool {
    matches!(mode(), mode::EXACT | mode::SAMPLING)
}

#[inline(always)]
pub fn epoch() -> u32 {
    UNFORKED.0.epoch.load(Acquire)
}

/// Makes every thread take the slow path at its next event. Epochs are odd.
pub fn refresh_threads() {
    _ = UNFORKED
        .0
        .epoch
        .fetch_update(Release, Relaxed, |epoch| (epoch != 0).then(|| epoch.wrapping_add(2)));
}

/// False in a `vfork` child, which runs in its parent's memory.
pub fn is_own_image() -> bool {
    UNFORKED.0.pid.load(Relaxed) == sys::pid()
}

/// The library looked for a collector, and has said why it has none.
pub fn has_no_collector() -> bool {
    NO_COLLECTOR.load(Relaxed)
}

pub fn session() -> Option<&'static Session> {
    identity().session()
}

/// Runs before anything else in the library: as its constructor, or in the first hook if that
/// comes sooner.
#[inline]
pub extern "C" fn ensure_started() {
    if !STARTED.load(Acquire) && local().busy.get() != INTERNAL {
        exclusive(start);
    }
}

fn start(state: &mut State) {
    if STARTED.load(Relaxed) {
        return;
    }
    next::resolve();
    hooks::choose_routes();
    hooks::withdraw_unbacked();
    unwind::find_main_stack();
    identity::learn();
    // SAFETY: the pages are ours alone, and zeros are valid in them.
    let wipes = unsafe {
        mm::madvise(
            (&raw const UNFORKED).cast_mut().cast(),
            size_of_val(&UNFORKED),
            Advice::LinuxWipeOnFork,
        )
    };
    // SAFETY: the handler stays valid, as the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(follow_fork)) };
    if wants_tracing() {
        match wipes {
            Ok(()) => find_session(),
            Err(_) => sys::give_up([b"the kernel is older than Linux 4.14", b"", b""]),
        }
    }
    begin_image(state, false);
    STARTED.store(true, Release);
}

fn wants_tracing() -> bool {
    let executable = loader::objects().next().and_then(Image::of);
    let is_collector = executable.is_some_and(|image| image.note(COLLECTOR_NOTE, 1).is_some());
    // SAFETY: the call has no preconditions.
    let privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    next::is_preloaded() && !is_collector && !privileged
}

fn find_session() {
    if hooks::has_sanitizer() {
        // Within a recording, the collector names a program that never connects.
        if variable(environment(), session::VARIABLE).is_none() {
            sys::give_up([Obstacle::Sanitizer.reason().as_bytes(), b"", b""]);
        }
        return;
    }
    let mut reply = [0; launch::REPLY_BYTES];
    let text =
        variable(environment(), session::VARIABLE).or_else(|| launch::start_collector(&mut reply));
    if let Some(text) = text.filter(|text| !identity::join(text)) {
        let theirs = text.split(|&byte| byte == b':').next().unwrap_or_default();
        let ours = format!("the library is version {PROTOCOL}, but the collector is ");
        sys::give_up([ours.as_bytes(), theirs, b""]);
    }
    NO_COLLECTOR.store(session().is_none(), Relaxed);
}

/// Connects a child at once, before it can change its root, limits or namespaces.
extern "C" fn follow_fork() {
    // An emulator may accept the advice to wipe, and ignore it.
    UNFORKED.0.lock.store(0, Relaxed);
    UNFORKED.0.epoch.store(0, Relaxed);
    ensure_image(local().busy.get() != 0);
}

/// Notices a fork, also one that ran no handlers. `in_hook` says that a hook is using the thread's ring.
pub fn ensure_image(in_hook: bool) {
    if epoch() == 0 && sandbox::allows(Allowed::Recording) {
        exclusive(|state| {
            if epoch() == 0 {
                state.threads.drop_inherited(in_hook);
                begin_image(state, true);
            }
        });
    }
}

fn begin_image(state: &mut State, forked: bool) {
    UNFORKED.0.pid.store(sys::pid(), Relaxed);
    local().countdown.restart();
    state.modules.announce_again();
    // After a fork the header is still the parent's.
    header().permit.0.forbid();
    let mut inherited = mode();
    if inherited == mode::STARTING && identity::join(header().next_session(&mut [0; 256])) {
        inherited = session().map_or(mode::OFF, Session::recording_mode);
    }
    let wanted = session().and_then(|session| match forked {
        false => {
            Some((session, if session.paused { mode::PAUSED } else { session.recording_mode() }))
        }
        true => {
            (session.children && inherited != mode::OFF && sandbox::allows(Allowed::Everything))
                .then_some((session, inherited))
        }
    });
    _ = state.connection.replace(wanted, if forked { Beginning::Fork } else { Beginning::Exec });
    UNFORKED.0.epoch.store(1, Release);
}

/// Whether a collector that is alive records the process, or has it paused.
pub fn has_collector() -> bool {
    mode() != mode::OFF && session().is_some_and(|session| connection::reach(session).is_ok())
}

/// Shuts the mode, and lets go of the shared memory.
pub fn disconnect(state: &mut State) {
    header().mode.0.store(mode::OFF, Relaxed);
    state.threads.retire();
    _ = state.connection.replace(None, Beginning::Attach(0));
}

/// Makes the running image record for the session that `text` describes.
pub fn switch(state: &mut State, text: &[u8], earlier_bytes: u64) -> rustix::io::Result<()> {
    state.threads.retire();
    state.modules.forget_all();
    output::forget_stall();
    let session = identity::join(text).then(session).flatten();
    let wanted = session.map(|session| (session, session.recording_mode()));
    state.connection.replace(wanted, Beginning::Attach(earlier_bytes))?;
    hooks::tell_of_namespaces();
    Ok(())
}

/// Tells the collector when the image's blocks stop counting as live.
pub fn stamp_exit() {
    if let Some(session) = own_session() {
        header().exit_stamp.store(session.clock.now(), Relaxed);
    }
}

/// Whether this is process 1 of the collector's PID namespace, whose end kills the collector.
pub fn is_collectors_init() -> bool {
    UNFORKED.0.pid.load(Relaxed) == 1 && connection::collector_pid().is_some()
}

fn own_session() -> Option<&'static Session> {
    session().filter(|_| sandbox::allows(Allowed::Recording) && is_own_image())
}
