//! The options that several commands share, and their values as people type them.

mod choices;
pub mod gate;
mod publishing;
mod reading;
mod recording;
mod sites;
pub mod values;

pub use reading::{Filters, Reading, moment, open};
pub use recording::{DEFAULT_OUTPUT, RecordArgs};
pub use sites::SiteArgs;
