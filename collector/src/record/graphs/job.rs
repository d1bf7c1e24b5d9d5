//! One graph that is to be taken, the command that waits for it, and how to find its process.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::graph::{Haste, Progress, RecordedProcess};
use crate::process::tracer::Target;
use crate::record::image::Image;
use crate::record::snapshots::{Requester, confirm};
use crate::record::state::RecordingState;
use crate::trace::{GraphReason, ProcessId, Snapshot};

pub struct Job {
    pub process: ProcessId,
    pub reason: GraphReason,
    pub progress: Arc<Progress>,
    pub request: Option<GraphRequest>,
    pub haste: Haste,
    /// Its copy did not fit into memory.
    pub is_on_disk: bool,
}

impl Job {
    pub fn new(process: ProcessId, reason: GraphReason) -> Self {
        let haste = match reason {
            GraphReason::Growth => Haste::Peak,
            GraphReason::End => Haste::End,
            _ => Haste::None,
        };
        Self { process, reason, progress: Arc::default(), request: None, haste, is_on_disk: false }
    }

    pub fn requested(process: ProcessId, request: GraphRequest) -> Self {
        let haste = if request.requester.is_urgent() { Haste::NearLimit } else { Haste::None };
        Self { request: Some(request), haste, ..Self::new(process, GraphReason::Requested) }
    }

    pub fn is_urgent(&self) -> bool {
        self.haste == Haste::NearLimit
    }
}

/// A `snapshot --graph` that waits for its answer. Its graphs are taken one process after another.
pub struct GraphRequest {
    requester: Box<dyn Requester>,
    pub name: Option<String>,
    /// The processes that are still to come.
    pub processes: std::vec::IntoIter<ProcessId>,
    /// It is taken when the first process has stopped.
    pub snapshot: Option<Snapshot>,
    has_graph: bool,
    failure: Option<String>,
}

impl GraphRequest {
    pub fn new(requester: Box<dyn Requester>, name: Option<String>, all: Vec<ProcessId>) -> Self {
        let processes = all.into_iter();
        Self { requester, name, processes, snapshot: None, has_graph: false, failure: None }
    }

    /// Passes progress on, and cancels the work if the requester has gone.
    pub fn relay(&self, progress: &Progress) {
        if self.requester.has_gone() {
            progress.cancel();
        } else if let Some(text) = progress.take_report() {
            self.requester.report_progress(text);
        }
    }

    /// A failure that does not `matter` is that of a process which has ended meanwhile.
    pub fn note(&mut self, failure: Option<String>, matters: bool) {
        self.has_graph |= failure.is_none();
        self.failure = self.failure.take().or(failure.filter(|_| matters));
    }

    pub fn answer(self, state: &RecordingState) {
        match self.failure.or((!self.has_graph).then(|| "it has ended".into())) {
            Some(cause) => self.requester.fail(format!("can't take a graph: {cause}")),
            None => confirm(self.requester, self.snapshot, state),
        }
    }
}

/// The images that are in the trace and whose events are still read.
pub fn running(images: &[Image]) -> impl Iterator<Item = (ProcessId, &Image)> {
    images.iter().filter(|image| image.is_running()).filter_map(|image| Some((image.id()?, image)))
}

/// Unlike [`running`], this asks the kernel, so it also knows of an end since the last pass.
pub fn find_alive(process: ProcessId, images: &[Image]) -> Option<&Image> {
    let (_, image) = running(images).find(|it| it.0 == process)?;
    (!image.watch.has_ended() && !image.memory.is_unmapped()).then_some(image)
}

pub fn recorded(image: &Image) -> RecordedProcess {
    let resume_code = image.memory.header().resume_code.load(Relaxed);
    let target = Target { pid: image.watch.pid, resume_code };
    RecordedProcess { target, header: image.memory.shared_header() }
}
