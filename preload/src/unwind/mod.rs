//! Reads the program's stack, with no need for frame pointers. From the fastest layer down:
//!
//! 1. [`stack`] reuses the outer part of the thread's previous stack, and walks only the rest.
//! 2. [`cache`] maps a return address to the rule for its frame.
//! 3. [`modules`] and [`table`] derive a missing rule from `.eh_frame`.

mod cache;
mod files;
mod memory;
mod modules;
mod own_stack;
mod reference;
mod stack;
mod step;
mod table;

pub use cache::forget_rules;
pub use files::notice_loading;
pub use memory::StackMemory;
pub use modules::Modules;
pub use own_stack::find_main_stack;
pub use reference::matches_reference;
pub use stack::Stack;
pub use step::{Slots, Step};
pub use table::Row;
