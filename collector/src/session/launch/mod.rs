//! Starts the user's command as if heaptrace were not in between.

mod child;
mod job_control;
pub mod library;
mod own_process;
mod signal_probe;
pub mod signals;
pub mod supervisor;

pub use child::{Child, NOT_STARTED};
pub use own_process::{close_descriptors, offer_to_oom_killer, release_inherited};
pub use signals::StopSignals;
