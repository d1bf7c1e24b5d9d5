//! How other threads reach the recording loop.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender, unbounded};
use rustix::event::{EventfdFlags, eventfd};

use crate::collect::symbols;
use crate::trace::{Ending, Notice};

pub struct Remote {
    pub(super) waker: OwnedFd,
    stop: AtomicBool,
    root_ending: OnceLock<Ending>,
    notices: (Sender<Notice>, Receiver<Notice>),
}

impl Remote {
    pub fn new() -> io::Result<Arc<Self>> {
        let waker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self {
            waker,
            stop: AtomicBool::new(false),
            root_ending: OnceLock::new(),
            notices: unbounded(),
        }))
    }

    pub fn wake(&self) {
        _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }

    /// Puts a notice into the trace.
    pub fn note(&self, notice: Notice) {
        _ = self.notices.0.send(notice);
    }

    pub(super) fn take_notices(&self) -> impl Iterator<Item = Notice> {
        self.notices.1.try_iter()
    }

    /// The kernel may tell only a process's parent how that has ended.
    pub fn note_root_ending(&self, ending: Ending) {
        _ = self.root_ending.set(ending);
    }

    pub(super) fn root_ending(&self) -> Option<Ending> {
        self.root_ending.get().copied()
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
