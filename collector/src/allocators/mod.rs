//! Which allocators a process has, and all that depends on their kind. Code outside this folder
//! never asks which allocator it deals with.
//!
//! | Module | Job |
//! |---|---|
//! | `allocator` | The trait: an allocator's entry points, the memory that it owns, and its blocks |
//! | `host` | The module that has an allocator inside it, and that allocator's symbols |
//! | `glibc`, `musl`, `jemalloc`, `mimalloc`, `tcmalloc` | The allocators whose heaps we can walk |
//! | `opaque` | Those that we only know by name |
//! | `detect` | Decides which allocators a process has |
//! | `requests`, `internals` | Which memory an allocator has asked for, whatever its version |
//! | `arenas` | Other memory that has blocks in it, such as a static array |
//! | `instance`, `heaps` | The heaps of all allocators together, for a heap graph |
//! | `unwalked`, `layout`, `ranges` | What of their memory is free, also where there is no walk |
//! | `owners`, `cuts` | Whose each mapping is, for the split of resident memory |
//! | `entry_points` | Their functions, and what each does with its arguments |
//! | `patching` | The code that leads those functions to the library's hooks |
//! | `search` | Finds the modules that allocate without passing the hooks |

mod allocator;
mod arenas;
mod cuts;
mod detect;
mod entry_points;
mod glibc;
mod heaps;
mod host;
mod instance;
mod internals;
mod jemalloc;
mod layout;
mod mimalloc;
mod musl;
mod opaque;
mod owners;
pub(crate) mod patching;
mod ranges;
mod requests;
mod search;
mod tcmalloc;
mod unwalked;

pub(crate) use allocator::{OwnedArea, Owner, RecordedBlocks, State, StoppedProcess};
pub use detect::{read_ahead, replaces_malloc, unhooked_entry_point};
pub use entry_points::is_patched;
pub use glibc::{LARGEST_MEASURED_HEAP, locking_code};
pub(crate) use heaps::{Heaps, Lookups, may_be_heap};
pub(crate) use layout::HeapLayout;
pub(crate) use owners::{Library, owned_areas, taken_with_sbrk, with_overhead};
pub(crate) use ranges::gaps;
pub(crate) use search::{AllocatorSearch, Program};
pub(crate) use unwalked::History;
