//! How other threads reach the recording loop.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crossbeam_channel::{Receiver, Sender, unbounded};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::symbols;
use crate::trace::{Ending, Notice};

pub struct RecorderHandle {
    pub waker: EventFd,
    stop: AtomicBool,
    root_ending: OnceLock<Ending>,
    notices: (Sender<Notice>, Receiver<Notice>),
    /// The pid and program of each process that is yet to be attached to.
    unreached: Mutex<BTreeMap<u32, String>>,
}

impl RecorderHandle {
    pub fn new() -> io::Result<Arc<Self>> {
        let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Arc::new(Self {
            waker,
            stop: AtomicBool::new(false),
            root_ending: OnceLock::new(),
            notices: unbounded(),
            unreached: Mutex::default(),
        }))
    }

    pub fn wake(&self) {
        _ = self.waker.write(1);
    }

    /// Puts a notice into the trace.
    pub fn note(&self, notice: Notice) {
        _ = self.notices.0.send(notice);
    }

    pub(super) fn take_notices(&self) -> impl Iterator<Item = Notice> {
        self.notices.1.try_iter()
    }

    /// The trace will name the process as not traced, unless [`Self::note_attempt`] comes first.
    pub fn expect_attempt(&self, pid: u32, program: String) {
        self.unreached().insert(pid, program);
    }

    /// The process is recorded or has ended, or else there is a `refusal`.
    pub fn note_attempt(&self, pid: u32, refusal: Option<String>) {
        let mut unreached = self.unreached();
        if let Some((program, reason)) = unreached.remove(&pid).zip(refusal) {
            self.note(Notice::Untraced { pid, program, reason });
        }
    }

    /// The last notices, with one for each process that is neither `recorded` nor refused yet.
    pub(super) fn take_unreached(&self, recorded: &[u32]) -> Vec<Notice> {
        let reason = "the recording ended before heaptrace could attach to it";
        let unreached = std::mem::take(&mut *self.unreached()).into_iter();
        let unreached = unreached.filter(|(pid, _)| !recorded.contains(pid));
        let notice = |(pid, program)| Notice::Untraced { pid, program, reason: reason.into() };
        self.take_notices().chain(unreached.map(notice)).collect()
    }

    fn unreached(&self) -> MutexGuard<'_, BTreeMap<u32, String>> {
        self.unreached.lock().unwrap_or_else(PoisonError::into_inner)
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
