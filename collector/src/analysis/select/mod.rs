//! A `query` to a trace, and its answer: a `selection`, with the `figures` of each origin.
//!
//! `suppressions` are one of a query's filters. `variances` gives the error of a sampled trace,
//! and `interval` turns that into a 95% interval, written as a `formula`.

pub mod figures;
mod formula;
pub mod interval;
pub mod query;
pub mod selection;
pub mod suppressions;
mod variances;
