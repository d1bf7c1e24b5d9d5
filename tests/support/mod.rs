//! What the end-to-end tests share. A typical test:
//!
//! ```ignore
//! let dir = Scratch::new();
//! let app = dir.compile("scenarios/line_service.c", &[]);
//! let trace = dir.record(&[&app]).trace();
//! assert_eq!(trace.sums("allocations").of("add_entry"), 2000);
//! ```
//!
//! Every helper panics with what it saw when something goes wrong, and none waits for ever.

mod allocators;
mod built_graph;
mod http;
mod install;
mod needs;
mod output;
mod platform;
mod process;
mod procfs;
mod puppet;
mod recording;
mod scratch;
mod tools;
mod trace;

pub use allocators::{Build, server};
pub use built_graph::{BuiltGraph, app_process};
pub use http::{MockServer, Request, fetch};
pub use install::{binary, installed, library};
pub use needs::{find_program, free_port, have, have_root, skip};
pub use output::{assert_has, list};
pub use platform::{allocator, is_own_platform, is_platform};
pub use process::{Finished, Running, run, send_signal, wait_for, wait_until};
pub use procfs::{children, has_ended, is_stopped, proc_file, status, thread_files};
pub use puppet::{Puppet, puppet};
pub use recording::{Recording, Start};
pub use scratch::{Scratch, source_path};
pub use tools::{PprofTop, tool};
pub use trace::{Sums, Trace};
