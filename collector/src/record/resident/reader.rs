//! A thread that reads the mappings and page maps of processes, in the order of the requests.
//! That takes time in proportion to a process's size.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, unbounded};
use heaptrace_shared::clock::monotonic_nanos;

use crate::allocators::{Library, OwnedArea, owned_areas};
use crate::process::watch::Watch;
use crate::record::handle::RecorderHandle;
use crate::record::sink::Sink;
use crate::system::panics::contain;

/// After so long without progress, no program is kept waiting for the thread.
const STALL_NANOS: u64 = 1_000_000_000;

/// A request, which also takes its answer.
pub trait Job: Send + Sync + 'static {
    /// It is given up as soon as another waits.
    fn is_optional(&self) -> bool;
    fn run(&self, go_on: &dyn Fn() -> bool);
}

/// A request for the pages of one process image, and in time its answer.
pub struct Request {
    pub pid: u32,
    /// The image's first stamp, which tells it from others with this pid.
    pub stamp: u64,
    pub library: Library,
    pub has_unknown_blocks: bool,
    pub is_optional: bool,
    pub made_at: u64,
    pub reading: OnceLock<Reading>,
}

impl Job for Request {
    fn is_optional(&self) -> bool {
        self.is_optional
    }

    fn run(&self, go_on: &dyn Fn() -> bool) {
        _ = self.reading.set(contain(|| read(self, go_on)).unwrap_or_default());
    }
}

#[derive(Default)]
pub struct Reading {
    /// `None` if the process has gone or is closed to us, or if the request was given up.
    pub areas: Option<Vec<OwnedArea>>,
    /// Its anonymous bytes just before. `None` if it has begun to go, so that they may be too few.
    pub anonymous: Option<u64>,
    pub cost: Duration,
}

pub struct Reader {
    requests: Sender<Arc<dyn Job>>,
    /// When the thread last made progress.
    progress: Arc<AtomicU64>,
}

impl Reader {
    pub fn start(handle: Arc<RecorderHandle>) -> io::Result<Self> {
        let (requests, queue) = unbounded();
        let reader = Self { requests, progress: Arc::default() };
        let progress = reader.progress.clone();
        std::thread::Builder::new().name("resident".into()).spawn(move || {
            for request in &queue {
                let go_on = || {
                    progress.store(monotonic_nanos(), Relaxed);
                    let is_wanted = Arc::strong_count(&request) > 1;
                    is_wanted && (!request.is_optional() || queue.is_empty())
                };
                request.run(&go_on);
                handle.wake();
            }
        })?;
        Ok(reader)
    }

    /// The request queues behind the sink's modules, so a program that waits for it can't delete a
    /// file before that is open. Dropping the result cancels it.
    pub fn submit<J: Job>(&self, request: J, sink: &Sink) -> Arc<J> {
        let (request, requests) = (Arc::new(request), self.requests.clone());
        let queued = request.clone();
        sink.run(move || _ = requests.send(queued));
        request
    }

    /// Whether the request is answered, or the thread has stalled so that no program should wait.
    pub fn is_settled(&self, request: &Request) -> bool {
        let since = self.progress.load(Relaxed).max(request.made_at);
        request.reading.get().is_some() || monotonic_nanos().saturating_sub(since) > STALL_NANOS
    }
}

fn read(request: &Request, go_on: impl Fn() -> bool) -> Reading {
    let (began, watch) = (Instant::now(), Watch { pid: request.pid, pidfd: None });
    let anonymous = watch.anonymous_bytes();
    let areas = go_on()
        .then(|| owned_areas(request.pid, &request.library, request.has_unknown_blocks, &go_on));
    let anonymous = anonymous.filter(|_| watch.resident_bytes().is_some());
    Reading { areas: anonymous.and(areas.flatten()), anonymous, cost: began.elapsed() }
}
