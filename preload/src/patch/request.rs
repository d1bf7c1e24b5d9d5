//! Asks the collector for the contents of an area, and waits only while it shows that it is at work.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaptrace_shared::futex;
use heaptrace_shared::patch::{Module, Plain, Request, answer};
use heaptrace_shared::session::Session;
use rustix::io::{Errno, IoSlice};

use super::areas;
use crate::loader::Image;
use crate::session::{connection, header, heartbeat, identity};
use crate::sys::PATH_MAX;

const LONGEST_SILENCE: Duration = Duration::from_secs(1);
/// Reading an executable of a gigabyte from a slow disk takes no longer.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(5);

/// Puts the answer into `buffer`, and returns its length.
pub fn ask(
    session: &Session,
    (image, module): (&Image, Module),
    is_new: bool,
    buffer: &mut [u8],
) -> Option<usize> {
    let build_id = image.build_id().unwrap_or_default();
    let request = Request {
        token: Request::token(session.token),
        hooks: areas::hooks(),
        module,
        is_executable: image.object.is_executable().into(),
        is_new: is_new.into(),
        build_id_length: build_id.len() as u8,
        unused: [0; 5],
    };
    let mut path = [0; PATH_MAX];
    let path = identity().path_of(image.object, &mut path).to_bytes();
    (!heartbeat::is_stalled()).then_some(())?;
    let socket =
        connection::send_request(session, &[request.bytes(), build_id, path].map(IoSlice::new))?;

    // Naps are counted, not the clock, so that Ctrl-Z does not count against the collector.
    let (mut waited, mut silence, mut beat) = (Duration::ZERO, Duration::ZERO, 0);
    while silence < LONGEST_SILENCE && waited < LONGEST_WAIT {
        match rustix::io::read(&socket, &mut *buffer) {
            Ok(1) if buffer[0] == answer::WORKING => silence = Duration::ZERO,
            Ok(length @ 1..) => return Some(length),
            Err(Errno::AGAIN) => {}
            _ => return None,
        }
        // A sandbox that lets us record allows this way to sleep.
        let nap = (waited / 8).clamp(SHORTEST_NAP, LONGEST_NAP);
        futex::wait(&AtomicU32::new(0), 0, Some(nap));
        let earlier = std::mem::replace(&mut beat, header().heartbeat.load(Relaxed));
        (waited, silence) =
            (waited + nap, if beat == earlier { silence + nap } else { Duration::ZERO });
    }
    heartbeat::stall();
    None
}
