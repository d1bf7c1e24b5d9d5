//! Keeps a long trace small. All code that removes data from a trace is here.
//!
//! `store` appends a recording's records to the file, and starts a rewrite when one is due. A rewrite
//! reads a `source` and writes a new file, one record at a time, so it never holds the trace in
//! memory. It either deletes `snapshots`, or is a `rollup`, which makes old history coarser:
//!
//! 1. `contents` lists what the trace holds.
//! 2. `plan` chooses what to merge and what to drop, to get within the `limits`.
//! 3. `buckets`, `highs` and `processes` merge their records.

mod buckets;
mod contents;
mod highs;
mod limits;
mod plan;
mod processes;
mod rollup;
pub mod snapshots;
mod source;
mod store;

pub use limits::Limits;
pub use source::Source;
pub use store::CompactingWriter;
