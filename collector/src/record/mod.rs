//! Recording: from the rings of a process tree to the records of a trace.
//!
//! ```text
//! listener -> process_table -> image -> merge -> events -> stacks, interner -> aging -> sink
//! ```
//!
//! | Job | Modules |
//! |---|---|
//! | One pass over all rings | `recorder`, `state`, `timebase`, `polling`, `backpressure` |
//! | Who is traced | `listener`, `process_table`, `pending_execs`, `image`, `shared_memory` |
//! | Each event | `merge`, `events`, `rare_events`, `tracker`, `labels`, `stacks`, `interner` |
//! | Looking into a process | `snapshots`, `resident`, `graphs`, `limit` |
//! | Other threads | `handle`, `sink` |
//!
//! One thread drains all rings, and a program waits when its ring is full. So that thread does
//! nothing slow. It reads no module's file, lists no folder, and reads nothing in `/proc` whose cost
//! grows with the process: the threads of `sink`, `resident`, `limit` and `graph` do. It may use sockets and
//! shared memory, call `fstat`, and read a process's `statm`, `stat` and `status`. It opens those
//! each time, to save a descriptor per process. It waits for the disk only when the sink's queues
//! are full, which bounds the collector's memory. `tests/draining.rs` checks what it opens.

mod backpressure;
mod events;
mod graphs;
mod handle;
mod image;
mod interner;
mod labels;
mod limit;
mod listener;
mod merge;
mod options;
mod pending_execs;
mod polling;
mod process_table;
mod rare_events;
mod recorder;
mod resident;
mod shared_memory;
mod sink;
mod snapshots;
pub mod socket;
mod stacks;
mod state;
mod timebase;
mod tracker;

pub use handle::RecorderHandle;
pub use limit::{Briefing, rest_after};
pub use listener::{Arrival, Listener};
pub use options::Options;
pub use process_table::Root;
pub use recorder::Recorder;
pub use shared_memory::SharedMemory;
pub use sink::{Outcome, Sink};
pub use snapshots::Requester;
