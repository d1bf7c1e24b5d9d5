//! Measures what the resident memory of a process consists of.
//!
//! | Module | Job |
//! |---|---|
//! | `meter` | Decides when to measure, and puts the results into the trace |
//! | `reader` | The thread that asks the kernel which pages are resident |
//! | `split` | Lays the live blocks over those pages |
//! | `recent` | The latest split of a running process, which may stand in for its end |
//! | `tree`, `tree_meter` | The same for all processes at one moment, with each shared page counted once |
//! | `copies` | Lays the live blocks over the pages of forks |
//! | `growth` | Notices anonymous memory that the heap does not explain |

mod copies;
mod growth;
mod meter;
mod reader;
mod recent;
mod split;
mod tree;
mod tree_meter;

pub use growth::AnonymousGrowth;
pub use meter::{AllPages, Purpose, ResidentMeter};
pub use recent::RecentSplit;
