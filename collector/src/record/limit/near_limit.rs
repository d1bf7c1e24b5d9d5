//! Asks for the `near-limit` snapshot, in place of a command.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::record::snapshots::Requester;
use crate::trace::Snapshot;

pub struct AwaitedGraph {
    /// `Some` is the cause of a failure. It closes without an answer if the graph was cancelled.
    pub outcome: Receiver<Option<String>>,
    is_cancelled: Arc<AtomicBool>,
}

impl AwaitedGraph {
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }
}

#[derive(Default)]
pub struct NearLimit {
    answer: Option<Sender<Option<String>>>,
    is_cancelled: Arc<AtomicBool>,
    is_urgent: bool,
}

impl NearLimit {
    pub fn with_graph(is_urgent: bool) -> (Self, AwaitedGraph) {
        let ((answer, outcome), is_cancelled) = (bounded(1), Arc::<AtomicBool>::default());
        let graph = AwaitedGraph { outcome, is_cancelled: is_cancelled.clone() };
        (Self { answer: Some(answer), is_cancelled, is_urgent }, graph)
    }
}

impl Requester for NearLimit {
    fn has_gone(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    fn report_progress(&self, _: String) {}

    fn succeed(&self, _: Option<PathBuf>, _: Option<Snapshot>) {
        self.answer.iter().for_each(|answer| _ = answer.try_send(None));
    }

    fn fail(&self, cause: String) {
        self.answer.iter().for_each(|answer| _ = answer.try_send(Some(cause.clone())));
    }
}
