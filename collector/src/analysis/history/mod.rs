//! A selection's figures over time.
//!
//! `curves` has live bytes in columns of equal width, and `trend` classes such a curve. `columns`
//! end between buckets instead, so that `cohorts` can count blocks by their time of birth.

pub mod cohorts;
pub mod columns;
pub mod curves;
pub mod histograms;
pub mod own_peak;
pub mod snapshots;
pub mod trend;
