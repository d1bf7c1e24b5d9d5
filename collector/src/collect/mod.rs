//! From a running program to a trace file.
//!
//! ```text
//! launch, attach -> record -> aging ---------------> retention -> trace file
//!        control ---^     \-> symbols ------------/
//!                         \-> inspect -> capture -/
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `launch`, `attach` | Get the library into a new or a running program. |
//! | `control` | Carries the requests of commands such as `snapshot` and `detach`. |
//! | `record` | Drains the rings, and drives all that follows. |
//! | `aging` | Adds births and deaths up into buckets. |
//! | `symbols` | Names addresses. |
//! | `tracer` | Stops threads with ptrace, from a process of its own. |
//! | `inspect`, `capture` | Copy a stopped process, and make a heap graph of the copy. |
//! | `retention` | Writes the file, and keeps it small. |
//! | `descriptors`, `panics` | Keep a recording going, and honest, when the collector itself is in trouble. |

pub mod aging;
pub(crate) mod attach;
mod capture;
pub(crate) mod control;
mod descriptors;
mod inspect;
pub(crate) mod launch;
mod panics;
pub(crate) mod record;
pub mod retention;
pub(crate) mod symbols;
pub(crate) mod tracer;

pub use symbols::unhooked_entry_point;
