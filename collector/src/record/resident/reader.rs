//! A thread that reads the mappings and page maps of processes, in the order of the requests.
//! That takes time in proportion to a process's size.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use heaptrace_shared::clock::monotonic_nanos;

use crate::allocators::{OwnedArea, owned_areas};
use crate::process::watch::Watch;
use crate::record::handle::RecorderHandle;
use crate::record::sink::Sink;
use crate::system::panics::contain;

/// After so long without progress, no program is kept waiting for the thread.
const STALL_NANOS: u64 = 1_000_000_000;

/// Stands for all requests up to some moment, by their number.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Ticket(pub u64);

pub struct Request {
    pub pid: u32,
    pub has_unknown_blocks: bool,
    /// It is given up as soon as another request waits.
    pub is_optional: bool,
}

pub struct Reading {
    /// `None` if the process has gone or is closed to us, or if the request was given up.
    pub areas: Option<Vec<OwnedArea>>,
    /// Its anonymous bytes just before. `None` if it has begun to go, so that they may be too few.
    pub anonymous: Option<u64>,
    pub cost: Duration,
}

pub struct Reader {
    requests: Sender<Request>,
    /// One for each request.
    pub readings: Receiver<Reading>,
    /// When the thread last made progress.
    progress: Arc<AtomicU64>,
}

impl Reader {
    pub fn start(handle: Arc<RecorderHandle>) -> io::Result<Self> {
        let ((requests, queue), (results, readings)) = (unbounded::<Request>(), unbounded());
        let reader = Self { requests, readings, progress: Arc::default() };
        let progress = reader.progress.clone();
        std::thread::Builder::new().name("resident".into()).spawn(move || {
            for Request { pid, has_unknown_blocks, is_optional } in &queue {
                let go_on = || {
                    progress.store(monotonic_nanos(), Relaxed);
                    !is_optional || queue.is_empty()
                };
                let (began, watch) = (Instant::now(), Watch { pid, pidfd: None });
                let anonymous = watch.anonymous_bytes();
                let read = || go_on().then(|| owned_areas(pid, has_unknown_blocks, go_on))?;
                let areas = contain(read).ok().flatten();
                let anonymous = anonymous.filter(|_| watch.resident_bytes().is_some());
                let areas = areas.filter(|_| anonymous.is_some());
                _ = results.send(Reading { areas, anonymous, cost: began.elapsed() });
                handle.wake();
            }
        })?;
        Ok(reader)
    }

    /// `is_idle` if all earlier readings have been taken. The request queues behind the sink's
    /// modules, so a program that waits for it can't delete a file before that is open.
    pub fn request(&self, request: Request, is_idle: bool, sink: &Sink) {
        if is_idle {
            self.progress.store(monotonic_nanos(), Relaxed);
        }
        let requests = self.requests.clone();
        sink.run(move || _ = requests.send(request));
    }

    /// Only meaningful while a reading is due.
    pub fn has_stalled(&self) -> bool {
        monotonic_nanos().saturating_sub(self.progress.load(Relaxed)) > STALL_NANOS
    }
}
