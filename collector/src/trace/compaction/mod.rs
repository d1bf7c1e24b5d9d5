//! What a trace keeps. Everything that removes data from one is here, and writes a new file.
//!
//! ```text
//! store -> source -> survey -> plan -> rollup (merge, fold) -> replacement
//!                 -> snapshots ------------------------------> replacement
//! ```
//!
//! A rewrite reads and writes one record at a time, so it never holds the trace in memory.

mod fold;
mod limits;
mod merge;
mod plan;
mod rollup;
pub mod snapshots;
mod source;
mod store;
mod survey;

pub use limits::Limits;
pub use source::Source;
pub use store::Store;
