//! A consumer of the records of a running recording, such as a stream or an HTTP server.

use super::{ProcessId, Record};

/// Only `finish` may block, because the trace file is written on the same thread.
pub trait Follower: Send {
    fn push(&mut self, record: &Record);

    /// From now on, a graph may follow the end of these processes, and of no others.
    fn expect_graphs(&mut self, _: &[ProcessId]) {}

    /// Takes the next warning, a sentence without its full stop.
    fn warning(&mut self) -> Option<String> {
        None
    }

    /// Takes a limited time for what is left to do, and returns a last warning.
    fn finish(self: Box<Self>) -> Option<String>;
}
