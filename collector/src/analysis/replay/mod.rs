//! Adds up a trace's buckets for each origin, within a range of birth times.
//!
//! `births` is that range, and `apportion` divides the merged chunks that straddle one of its ends.
//! `sums` gives the totals after any bucket, and `peaks` the shares of a peak. `ended` has the rule
//! for processes that have ended.

mod apportion;
mod arithmetic;
mod births;
mod ended;
pub mod peaks;
pub mod sums;

pub use apportion::{ApportionPass, Apportioner};
pub use arithmetic::*;
pub use births::BirthRange;
pub use ended::*;
