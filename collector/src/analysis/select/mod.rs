//! A `query` to a trace, and its answer: a `selection`, with the `figures` of each origin.
//!
//! `suppressions` are one of a query's filters. `variances` gives the error of a sampled trace.

pub mod figures;
pub mod query;
pub mod selection;
pub mod suppressions;
mod variances;
