//! Figures of a recording that is still running, kept up to date from its records.
//!
//! Their size does not grow with time, or with the processes that have come and gone. `definitions`
//! has what ids stand for, and `totals` the sums that `--listen` and `--push` give.

pub mod definitions;
pub mod totals;
