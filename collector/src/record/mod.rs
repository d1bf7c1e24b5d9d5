//! Recording: from the rings of a process tree to the records of a trace.
//!
//! ```text
//! listener -> roster -> image -> merge -> events -> stacks, catalog -> aging -> sink -> trace file
//! ```
//!
//! | Job | Modules |
//! |---|---|
//! | Setting up | `options`, `trace_file`, `kept_traces`, `secrets`; for a paused program `standby` and `loan` |
//! | The loop | `recorder`, `pace`, `turns`, `timebase`, `remote`, `requests` |
//! | Who is traced | `listener`, `roster`, `expected`, `watch`, `image`, `memory` |
//! | Each event | `merge`, `events`, `reported`, `stacks`, `catalog`, `sink` |
//! | Looking into a process | `inspections`, `resident`, `anonymous` |
//!
//! One thread drains all rings, in passes. Whatever can be slow runs on the sink's threads.

mod anonymous;
mod catalog;
mod events;
mod expected;
mod image;
mod inspections;
mod kept_traces;
mod listener;
mod loan;
mod memory;
mod merge;
mod options;
mod pace;
mod recorder;
mod remote;
mod reported;
mod requests;
mod resident;
mod roster;
mod secrets;
mod sink;
mod stacks;
mod standby;
mod timebase;
mod trace_file;
mod turns;

pub use listener::Listener;
pub use loan::{Loan, Output};
pub use options::Options;
pub use recorder::{Outcome, Recorder};
pub use remote::Remote;
pub use roster::Root;
pub use secrets::mask_command;
pub use sink::Sink;
pub use standby::Standby;
pub use trace_file::TraceFile;

/// What all images write to.
struct Books {
    timeline: crate::aging::Timeline,
    closer: crate::aging::BucketCloser,
    catalog: catalog::Catalog,
    timebase: timebase::Timebase,
}
