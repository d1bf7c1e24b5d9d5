//! Looks into a process: copies what is needed while the `tracer` keeps it stopped.
//!
//! Nothing here writes to the program's memory or runs code in it. The copy is the program's word,
//! and may hold anything.

pub mod arch;
pub mod kernel;
pub mod loaded;
pub mod maps;
pub mod memory;
pub mod modules;
pub mod page_map;
mod pages;
pub mod procfs;
mod progress;
mod room;
mod tls;
pub mod tracer;
mod unwind;
pub mod watch;

pub use memory::{Memory, read_remote};
pub use modules::{LoadedModule, Role};
pub use pages::{Area, areas};
pub use progress::Progress;
pub use room::{Room, has_memory_limit};
pub use tls::{ThreadLocals, link_maps};
pub use unwind::{Frame, Stack, Unwinder};
