//! Takes snapshots for commands from outside. A request is answered after a whole pass, so it sees
//! all that the program did before it was made.

use std::path::PathBuf;

use super::image::Image;
use super::merge::advance;
use super::resident::{AllPages, ResidentMeter};
use super::state::RecordingState;
use crate::trace::{Record, Snapshot, Time};

/// A command that waits for its answer.
pub trait Requester: Send {
    /// It has hung up, as after Ctrl-C.
    fn has_gone(&self) -> bool;
    /// The memory is about to run out, so the process should wait for its graph.
    fn is_urgent(&self) -> bool {
        false
    }
    fn report_progress(&self, text: String);
    /// `trace` is `None` if the file has been deleted.
    fn succeed(&self, trace: Option<PathBuf>, snapshot: Option<Snapshot>);
    fn fail(&self, cause: String);
}

/// The recording between two passes, when the events up to the cutoff have been applied.
pub struct Applied<'a> {
    pub images: &'a mut [Image],
    pub state: &'a mut RecordingState,
    pub meter: &'a mut ResidentMeter,
}

impl Applied<'_> {
    /// Ends the open bucket now, and returns that moment.
    pub fn split_bucket(&mut self) -> Time {
        let time = self.state.timeline.split();
        advance(self.images, time, self.state);
        time
    }

    /// The resident splits come first in the trace, and are of the blocks that the snapshot has.
    pub fn take_snapshot(&mut self, name: Option<String>, pages: &AllPages) -> Snapshot {
        let time = self.split_bucket();
        self.meter.write(pages, Some(time), self.images, self.state);
        let snapshot = self.state.interner.snapshot(name, time);
        self.state.interner.write(vec![Record::Snapshot(snapshot.clone())]);
        snapshot
    }
}

/// Answers once all that has been recorded so far can be read from the file.
pub fn confirm(requester: Box<dyn Requester>, snapshot: Option<Snapshot>, state: &RecordingState) {
    state.interner.sink.once_readable(move |trace| requester.succeed(trace, snapshot));
}
