//! Which allocator a process has, its entry points, and the walk of its heap.

pub(crate) mod glibc;
mod search;

pub use search::unhooked_entry_point;
pub(crate) use search::{AllocatorSearch, Program};
