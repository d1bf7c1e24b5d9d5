//! Moves a running process to another session, or out of one.

use heaptrace_shared::layout::mode;

use super::start::follow_any_fork;
use super::thread;
use crate::session::connection::{self, Beginning};
use crate::session::sandbox::{self, Work};
use crate::session::{self, current_session, header, heartbeat, identity, obstacles};
use crate::sys::{self, CriticalSection, INTERNAL, critical_section, local};
use crate::unwind::modules;

/// Stops recording, and unmaps the shared memory.
pub fn disconnect(section: CriticalSection) {
    session::set_mode(mode::OFF);
    thread::retire_all(section);
    _ = connection::replace(section, None, Beginning::Attach(0));
}

/// Records from now on for the session that `text` describes.
pub fn to_session(
    section: CriticalSection,
    text: &[u8],
    earlier_bytes: u64,
) -> rustix::io::Result<()> {
    thread::retire_all(section);
    modules::forget_all(section);
    heartbeat::forget_stall();
    let session = identity::join(text).then(current_session).flatten();
    let wanted = session.map(|session| (session, session.recording_mode()));
    connection::replace(section, wanted, Beginning::Attach(earlier_bytes))?;
    obstacles::report_namespaces();
    Ok(())
}

/// For [`mode::STARTING`]: joins the session that the collector has left in the header, or waits for
/// the thread that is doing so. So a paused program needs no call from outside to be attached to.
#[cold]
#[inline(never)]
pub(super) fn end_pause() {
    if !sandbox::allows(Work::FollowChildren) {
        return sandbox::stay_paused();
    }
    if local().busy.get() == INTERNAL {
        return;
    }
    follow_any_fork(false);
    if sys::owns_memory() {
        critical_section(|section| {
            if session::mode() == mode::STARTING {
                _ = to_session(section, header().next_session(&mut [0; 256]), 0);
            }
        });
    }
}
