//! A process's memory cgroup, in version 1 or 2: its limits, what is charged to it, and its kills.
//!
//! | Module | Job |
//! |---|---|
//! | `locate` | The folders of a process's cgroup and its ancestors |
//! | `figures` | What the files in those folders say |
//! | `kills`, `kernel_log` | Which processes the kernel has killed for memory |

mod figures;
mod kernel_log;
mod kills;
mod locate;

pub use figures::{free_bytes, has_memory_limit};
pub use kills::{KillWatch, Member, Members};
pub use locate::Cgroup;
