//! Another process: what `/proc` shows of it, its memory, modules and stacks, and how to stop it.
//!
//! Only `tracer` changes a process. All that the others read is under the program's control, and
//! may hold anything.
//!
//! | Module | Job |
//! |---|---|
//! | `procfs`, `running`, `watch`, `cgroup` | Its state, how it ends, and its memory limit |
//! | `maps`, `page_map`, `resident` | Its mappings, and which of their pages are in use |
//! | `live_source` | Reading much of it, without copying the pages that it shares |
//! | `tree`, `fork_pages` | Its descendants, and which pages its forks have copied |
//! | `memory` | [`Memory`], through which its bytes are read: live, or from a copy |
//! | `source` | [`Source`], from which such a copy is made |
//! | `elf`, `modules` | The objects that it has loaded, and their files |
//! | `arch`, `threads` | A thread's registers, and the C library's data for it |
//! | `musl`, `eh_frames`, `unwind`, `stack` | A thread's frames, and what each of them holds |
//! | `kernel` | The pointers that it has left with the kernel |
//! | `tracer`, `permission` | Stopping its threads with ptrace, and why that may be refused |
//! | `core_file` | All that of a process which has left only its core |

pub mod arch;
pub mod cgroup;
pub mod core_file;
mod eh_frames;
pub mod elf;
mod fork_pages;
pub mod kernel;
mod live_source;
pub mod maps;
mod memory;
pub mod modules;
pub mod musl;
pub mod page_map;
pub mod permission;
pub mod procfs;
mod resident;
mod running;
mod source;
mod stack;
mod threads;
pub mod tracer;
pub mod tree;
pub mod unwind;
pub mod watch;

pub use fork_pages::ForkPages;
pub use live_source::LiveSource;
pub use maps::page_size;
pub use memory::{LiveMemory, Memory, MemoryFile};
pub use modules::{LoadedModule, Modules, Role};
pub use page_map::PageRuns;
pub use resident::{Area, Footprint, areas};
pub use running::Process;
pub use source::Source;
pub use stack::{Frame, Stack, StackReader};
pub use threads::{Descriptor, Thread, ThreadLocals, descriptors};
