//! Looks into a running process: stops it, copies what is needed, and lets it go on.
//!
//! Nothing here writes to the program's memory or runs code in it. The copy is the program's word,
//! and may hold anything.

pub mod arch;
mod copy;
mod epoll;
pub mod glibc;
mod halted;
mod maps;
mod memory;
mod modules;
mod pages;
mod progress;
mod room;
mod stop;
mod tls;
mod unwind;
mod waits;

pub use copy::ProcessCopy;
pub use memory::Memory;
pub use modules::{LoadedModule, Role};
pub use pages::{Area, areas};
pub use progress::Progress;
pub use room::Room;
pub use stop::{Thread, while_stopped};
pub use tls::ThreadLocals;
pub use unwind::{Frame, Stack, Unwinder};
pub use waits::Waits;
