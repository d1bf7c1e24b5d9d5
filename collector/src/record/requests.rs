//! Answers the commands that reach a running collector. Each is taken in before a pass and
//! answered after it, so it sees all that the program did before it was made.

use std::path::PathBuf;

use super::Books;
use super::image::Image;
use super::merge::advance;
use crate::session::control::{Call, Reply};
use crate::trace::{Record, Snapshot};

/// Ends the open bucket now, and marks that moment in the trace.
pub fn take_snapshot(name: Option<String>, images: &mut [Image], books: &mut Books) -> Snapshot {
    let time = books.timeline.split();
    advance(images, time, books);
    super::resident::of_all(Some(time), images, books);
    let snapshot = books.catalog.snapshot(name, time);
    books.catalog.write(vec![Record::Snapshot(snapshot.clone())]);
    snapshot
}

/// Tells the caller once all that has been recorded so far can be read from the file.
pub fn confirm(call: Call, snapshot: Option<Snapshot>, books: &Books) {
    books.catalog.sink.once_readable(move |trace| call.reply(&done(trace, snapshot)));
}

/// `trace` is `None` if the file has been deleted.
pub fn done(trace: Option<PathBuf>, snapshot: Option<Snapshot>) -> Reply {
    let deleted = || Reply::Failed("its trace has been deleted, so the recording is lost".into());
    trace.map_or_else(deleted, |trace| Reply::done(trace, snapshot))
}

/// Tells the caller once the file has been replaced by one without these snapshots.
pub fn delete_snapshots(call: Call, snapshots: Vec<Snapshot>, books: &Books) {
    let trace = books.catalog.sink.path.clone();
    books.catalog.sink.delete(snapshots, move |outcome| {
        call.reply(&match outcome {
            Ok(()) => Reply::done(trace, None),
            Err(error) => {
                Reply::Failed(format!("its collector can't rewrite the trace: {error:#}"))
            }
        })
    });
}
