//! Whatever takes the records of a running recording besides its file.

use super::{ProcessId, Record};

/// None of its methods but the last may wait: the trace is written on the same thread.
pub trait Follower: Send {
    fn push(&mut self, record: &Record);

    /// From now on, a graph may follow the end of these processes, and of no others.
    fn expect_graphs(&mut self, _: &[ProcessId]) {}

    /// Something that went wrong, as a sentence less its full stop. Each is said once.
    fn warning(&mut self) -> Option<String>;

    /// Takes a limited time for what is left to do, and returns a last warning.
    fn finish(self: Box<Self>) -> Option<String>;
}
