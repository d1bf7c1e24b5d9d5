//! How other threads reach the recording loop.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use nix::sys::eventfd::{EfdFlags, EventFd};
use parking_lot::Mutex;

use crate::symbols;
use crate::trace::{Ending, Notice};

/// The program of each pid that is yet to be attached to, and a notice for each that has refused.
type Attempts = (BTreeMap<u32, String>, Vec<Notice>);

pub struct RecorderHandle {
    pub waker: EventFd,
    stop: AtomicBool,
    /// From the supervisor, as the kernel may tell only a process's parent how that has ended.
    pub root_ending: OnceLock<Ending>,
    /// Our end of the channel to the supervisor, if there is one.
    pub supervisor: OnceLock<UnixStream>,
    /// Set if the recording has ended to give its memory back: whether a witness watches on.
    pub gave_way: OnceLock<bool>,
    attempts: Mutex<Attempts>,
}

impl RecorderHandle {
    pub fn new() -> io::Result<Arc<Self>> {
        let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let (stop, root_ending, supervisor, gave_way, attempts) = Default::default();
        Ok(Arc::new(Self { waker, stop, root_ending, supervisor, gave_way, attempts }))
    }

    pub fn wake(&self) {
        _ = self.waker.write(1);
    }

    /// The trace will name the process as not traced, unless [`Self::note_attempt`] comes first.
    pub fn expect_attempt(&self, pid: u32, program: String) {
        self.attempts.lock().0.insert(pid, program);
    }

    /// The process is recorded or has ended, or else there is a `refusal`.
    pub fn note_attempt(&self, pid: u32, refusal: Option<String>) {
        let (unreached, refused) = &mut *self.attempts.lock();
        let notice = |(program, reason)| Notice::Untraced { pid, program, reason };
        refused.extend(unreached.remove(&pid).zip(refusal).map(notice));
    }

    pub(super) fn take_refusals(&self) -> Vec<Notice> {
        std::mem::take(&mut self.attempts.lock().1)
    }

    /// The last refusals, and a notice for each process that is neither `recorded` nor refused yet.
    pub(super) fn take_unreached(&self, recorded: &[u32]) -> Vec<Notice> {
        let reason = "the recording ended before heaptrace could attach to it";
        let (unreached, refused) = std::mem::take(&mut *self.attempts.lock());
        let unreached = unreached.into_iter().filter(|(pid, _)| !recorded.contains(pid));
        let notice = |(pid, program)| Notice::Untraced { pid, program, reason: reason.into() };
        refused.into_iter().chain(unreached.map(notice)).collect()
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Finishes the trace soon, at the user's wish. The programs go on.
    pub fn stop(&self) {
        symbols::hurry_downloads();
        self.end();
    }

    /// The same for any other reason.
    pub(super) fn end(&self) {
        self.stop.store(true, Relaxed);
        self.wake();
    }
}
