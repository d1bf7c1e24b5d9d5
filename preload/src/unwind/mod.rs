//! Reads the program's stack, with no need for frame pointers. From the fastest layer down:
//!
//! 1. [`stack`] reuses the outer part of the thread's previous stack, and walks only the rest.
//! 2. [`cache`] maps a return address to the [`rule`] for its frame.
//! 3. [`modules`] and [`table`] derive a missing rule from `.eh_frame`, and `musl` from machine code.

mod arch;
mod cache;
pub mod files;
mod index;
mod memory;
pub mod modules;
#[cfg(target_arch = "x86_64")]
mod musl;
mod own_stack;
mod reference;
mod rule;
mod stack;
mod table;

pub use arch::Caller;
pub use own_stack::find_main_stack;
pub use reference::matches_reference;
pub use stack::Stack;
