//! What a trace, or an answer from it, did not see.
//!
//! This is the one rule that all commands follow. A `gap` with a kind may hide memory or stand in
//! for an answer, so no gate passes and nothing is called free of leaks. The others are notes.
//! `totals` gathers them, with those from the collector's `notices` and those in stacks and `names`.

pub mod gap;
mod names;
mod notices;
pub mod totals;
