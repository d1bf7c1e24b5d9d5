//! Starts and stops recording in processes that are already running.

#[cfg_attr(not(target_arch = "x86_64"), path = "unsupported.rs")]
pub mod inject;
mod tree;

pub use crate::process::Process;
pub use tree::{attach_descendants, attach_root, detach_all, detach_orphans};
