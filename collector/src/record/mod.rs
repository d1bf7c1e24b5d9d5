//! Recording: from the rings of a process tree to the records of a trace.
//!
//! ```text
//! listener -> image -> merge -> stacks, catalog -> aging -> sink -> trace file
//!             (memory, watch)                               (symbols, streams)
//! ```
//!
//! One thread drains all rings, in passes. Whatever can be slow runs on the sink's threads.

mod catalog;
mod events;
mod expected;
mod image;
mod inspections;
pub mod library;
mod listener;
mod loan;
mod memory;
mod merge;
mod options;
mod pace;
mod recorder;
mod reported;
mod requests;
mod resident;
mod sink;
mod stacks;
mod standby;
mod timebase;
mod trace_file;
mod turns;
mod watch;

pub use listener::Listener;
pub use loan::{Loan, Output};
pub use options::Options;
pub use recorder::{Outcome, Recorder, Remote, Root};
pub use sink::Sink;
pub use standby::Standby;
pub use trace_file::TraceFile;
