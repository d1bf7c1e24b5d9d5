//! A `snapshot --graph` that waits for its answer.

use crate::graph::Progress;
use crate::record::Books;
use crate::record::image::Image;
use crate::record::requests::{confirm, take_snapshot};
use crate::session::control::{Call, Reply};
use crate::trace::{ProcessId, Snapshot, Time};

pub struct Asked {
    call: Call,
    name: Option<String>,
    /// The processes that are still to come, the next one last.
    processes: Vec<ProcessId>,
    snapshot: Option<Snapshot>,
    has_graph: bool,
    failure: Option<String>,
}

impl Asked {
    pub fn new(call: Call, name: Option<String>, mut processes: Vec<ProcessId>) -> Self {
        processes.reverse();
        Self { call, name, processes, snapshot: None, has_graph: false, failure: None }
    }

    pub fn next_process(&mut self) -> Option<ProcessId> {
        self.processes.pop()
    }

    /// Passes progress on, and cancels the work if the caller has gone.
    pub fn keep_in_touch(&self, progress: &Progress) {
        if self.call.is_cancelled() {
            progress.cancel();
        } else if let Some(text) = progress.take_report() {
            self.call.reply(&Reply::Progress(text));
        }
    }

    /// The first process has stopped, so this is the snapshot's moment. `None` for the others.
    pub fn mark(&mut self, images: &mut [Image], books: &mut Books) -> Option<Time> {
        let is_first = self.snapshot.is_none();
        is_first.then(|| self.snapshot.insert(take_snapshot(self.name.take(), images, books)).time)
    }

    pub fn snapshot_time(&self) -> Option<Time> {
        self.snapshot.as_ref().map(|snapshot| snapshot.time)
    }

    /// A failure that does not `matter` is that of a process which has ended meanwhile.
    pub fn note(&mut self, failure: Option<String>, matters: bool) {
        self.has_graph |= failure.is_none();
        self.failure = self.failure.take().or(failure.filter(|_| matters));
    }

    pub fn answer(self, books: &Books) {
        match self.failure.or((!self.has_graph).then(|| "it has ended".into())) {
            Some(cause) => self.call.reply(&Reply::Failed(format!("can't take a graph: {cause}"))),
            None => confirm(self.call, self.snapshot, books),
        }
    }
}
