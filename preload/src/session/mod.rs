//! The library's side of a recording session: everything that it has to do with the collector.
//!
//! | Job | Modules |
//! |---|---|
//! | Finding the collector, or starting one | `identity`, `launch`, `environment` |
//! | The memory shared with it | `connection`, `header`, `output` |
//! | The blocks that it knows of, when sampling | `sampled` |
//! | Who has asked for which memory | `mapping_log` |
//! | Waiting for it | `heartbeat`, `exit`, `stdio` |
//! | What can't be traced | `sandbox`, `obstacles` |

pub mod connection;
pub mod environment;
pub mod exit;
mod header;
pub mod heartbeat;
pub mod identity;
pub mod launch;
mod mapping_log;
pub mod obstacles;
mod output;
pub mod sampled;
pub mod sandbox;
mod stdio;

pub use header::*;
pub use identity::{current_session, identity};
pub use mapping_log::MAPPING_LOG;
pub use output::Output;
