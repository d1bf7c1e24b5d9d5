//! Starts and stops recording in processes that are already running.

#[cfg(target_arch = "x86_64")]
pub mod inject;
#[cfg(not(target_arch = "x86_64"))]
#[path = "unsupported.rs"]
pub mod inject;
mod process;
mod tree;

pub use process::Process;
pub use tree::{attach_descendants, attach_root, detach_all, detach_orphans};
