//! Looks into a process: copies what is needed while the `tracer` keeps it stopped.
//!
//! Nothing here writes to the program's memory or runs code in it. The copy is the program's word,
//! and may hold anything.

pub mod arch;
mod copy;
pub mod glibc;
mod kernel;
mod maps;
mod memory;
mod modules;
mod pages;
mod progress;
mod room;
mod tls;
mod unwind;

pub use copy::{ProcessCopy, Thread};
pub use memory::{Memory, read_remote};
pub use modules::{LoadedModule, Role};
pub use pages::{Area, areas};
pub use progress::Progress;
pub use room::{Room, has_memory_limit};
pub use tls::{ThreadLocals, link_maps};
pub use unwind::{Frame, Stack, Unwinder};
