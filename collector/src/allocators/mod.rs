//! Which allocators a process has, and all that depends on their kind. Code outside this folder
//! never asks which allocator it deals with.
//!
//! | Module | Job |
//! |---|---|
//! | `allocator` | The trait: an allocator's entry points, the memory that it owns, and its blocks |
//! | `host` | The module that has an allocator inside it, and that allocator's symbols |
//! | `glibc`, `jemalloc`, `mimalloc` | The allocators whose heaps we can walk |
//! | `opaque` | Those that we only know by name |
//! | `detect` | Decides which allocators a process has |
//! | `heaps` | The heaps of all of them together, for a heap graph |
//! | `owners` | Whose each mapping is, for the split of resident memory |
//! | `entry_points` | Their functions, and what each does with its arguments |
//! | `patching` | The code that leads those functions to the library's hooks |
//! | `search` | Finds the modules that allocate without passing the hooks |

mod allocator;
mod detect;
mod entry_points;
mod glibc;
mod heaps;
mod host;
mod jemalloc;
mod mimalloc;
mod opaque;
mod owners;
pub(crate) mod patching;
mod search;

pub(crate) use allocator::{OwnedArea, Owner, RecordedBlocks, State, StoppedProcess};
pub use detect::{replaces_malloc, unhooked_entry_point};
pub use entry_points::is_patched;
pub use glibc::{LARGEST_MEASURED_HEAP, locking_code};
pub(crate) use heaps::{HeapLayout, Heaps, may_be_heap};
pub(crate) use owners::{owned_areas, taken_with_sbrk, with_overhead};
pub(crate) use search::{AllocatorSearch, Program};
