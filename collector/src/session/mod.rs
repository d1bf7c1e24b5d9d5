//! A recording seen from outside: how it begins and ends, and the commands that reach it.
//!
//! | Module | Job |
//! |---|---|
//! | `launch`, `attach` | Get the library into a new or a running program |
//! | `sockets`, `trace_file`, `kept_traces` | What a collector sets up before it records |
//! | `recording` | Drives the recorder until the programs end or a command stops it |
//! | `paused`, `handoff` | A program that was started paused, and how `attach` takes it over |
//! | `witness` | Sees how a program ends, after memory has run out for its collector |
//! | `control` | Carries the requests of commands such as `snapshot` and `detach` |
//! | `inspection` | The trace of a process that is only inspected |

pub mod attach;
pub mod control;
mod handoff;
mod inspection;
mod kept_traces;
pub mod launch;
mod paused;
mod recording;
mod sockets;
mod trace_file;
mod witness;

pub use handoff::{Handoff, Output};
pub use inspection::Subject;
pub use paused::PausedSession;
pub use recording::Recording;
pub use sockets::Sockets;
pub use trace_file::TraceFile;
pub use witness::Witness;
