//! Measures what the resident memory of a process consists of.
//!
//! | Module | Job |
//! |---|---|
//! | `meter` | Decides when to measure, and puts the results into the trace |
//! | `reader` | The thread that asks the kernel which pages are resident |
//! | `split` | Lays the live blocks over those pages |
//! | `recent` | The latest split of a running process, which may stand in for its end |
//! | `growth` | Notices anonymous memory that the heap does not explain |

mod growth;
mod meter;
mod reader;
mod recent;
mod split;

pub use growth::AnonymousGrowth;
pub use meter::{AllPages, Purpose, ResidentMeter};
pub use recent::RecentSplit;
