//! One graph that is to be taken, and how to find its process.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::request::GraphRequest;
use crate::graph::{Progress, RecordedProcess};
use crate::process::tracer::Target;
use crate::record::image::Image;
use crate::trace::{GraphReason, ProcessId};

pub struct Job {
    pub process: ProcessId,
    pub reason: GraphReason,
    pub progress: Arc<Progress>,
    pub request: Option<GraphRequest>,
}

impl Job {
    pub fn new(process: ProcessId, reason: GraphReason) -> Self {
        Self { process, reason, progress: Arc::default(), request: None }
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
