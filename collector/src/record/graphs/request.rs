//! A `snapshot --graph` that waits for its answer. Its graphs are taken one process after another.

use crate::graph::Progress;
use crate::record::snapshots::{Requester, confirm};
use crate::record::state::RecordingState;
use crate::trace::{ProcessId, Snapshot};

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
