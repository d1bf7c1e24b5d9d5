//! Recording under a memory limit.
//!
//! | Module | Job |
//! |---|---|
//! | `watcher` | The thread that reads the cgroup's use and its kills |
//! | `readings` | Writes what that finds |
//! | `guard`, `near_limit` | Decides on the `near-limit` snapshot and on giving way |
//! | `witness` | The collector's end of the process that watches on when the collector is gone |

mod guard;
mod near_limit;
mod readings;
mod watcher;
mod witness;

pub use guard::{LimitGuard, Step};
pub use watcher::rest_after;
pub use witness::Briefing;
