//! The options that several commands share, and their values as people type them.

mod allow;
mod choices;
mod fleet;
pub mod limit;
mod reading;
mod recording;
pub mod values;

pub use allow::gap_name;

pub use reading::{Filters, Reading, moment, open};
pub use recording::RecordArgs;
