//! A selection's figures over time.
//!
//! `curves` has live bytes in columns of equal width, and `trend` classes such a curve. `columns`
//! end between buckets instead, so that `cohorts` can count blocks by their time of birth.
//! `timeline` has live bytes at exact instants, and `final_chunks` what each process leaves live.
//! `limit` has the memory limit, and what counts against it.
//! `highs` has the highest live bytes in each column, which is what charts show.

pub mod cohorts;
pub mod columns;
mod curves;
mod final_chunks;
mod highs;
pub mod histograms;
pub mod limit;
pub mod own_peak;
pub mod timeline;
pub mod trend;
