//! What a trace says, as text and as JSON. The figures all come from `analysis`.
//!
//! Most files are the output of one command or option. `header`, `warnings`, `numbers`, `places`,
//! `site_table` and `json` have the pieces that they share.

pub mod check;
pub mod diff;
pub mod groups;
pub mod header;
pub mod heap;
pub mod inspection;
mod json;
mod json_report;
pub mod limit;
pub mod numbers;
pub mod places;
pub mod resident;
mod sections;
pub mod show;
mod site_table;
pub mod snapshots;
mod summary;
mod tree;
pub mod warnings;

pub use json_report::json_report;
pub use sections::sections;
pub use summary::summary;
pub use tree::tree;
