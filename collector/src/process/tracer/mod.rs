//! Stops a program's threads with ptrace, in a way that the program does not notice.
//!
//! All of it happens in the tracer: a small process that the collector starts for one [`Job`]. It
//! lets the program go when the collector says so, dies or falls silent for a second, and the kernel
//! kills it if it gets stuck. So no stop outlasts its deadline, whatever happens to either.
//!
//! | Module | Runs in | Job |
//! |---|---|---|
//! | `protocol` | Both | The jobs and their answers |
//! | `client` | The collector | Starts a tracer, and keeps a pause alive |
//! | `server`, `deadline` | The tracer | Serves the collector, for as long as that answers |
//! | `stop`, `exit` | The tracer | Stops threads: now, or as the process exits |
//! | `tracee` | The tracer | ptrace on one thread |
//! | `seccomp` | Both | The system calls that a thread may make |
//! | `calls` | The tracer | Hides a stop from the system call that a thread is in |

#[cfg_attr(not(target_arch = "x86_64"), path = "calls/unsupported.rs")]
pub mod calls;
mod client;
mod deadline;
mod exit;
mod protocol;
pub mod seccomp;
mod server;
pub mod stop;
mod tracee;

pub use calls::wait_for_transfers;
pub use client::{Pause, Tracer};
pub use protocol::{Job, Target, receive, send};
pub use server::Server;
