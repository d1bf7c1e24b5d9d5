//! Differences between two selections, from one trace or from two builds of a program.

mod growth;
mod holders;
mod pairing;
mod sites;
mod stacks;

pub use growth::{Growth, each_growth};
pub use holders::{HeldChange, HolderChange, HolderChanges};
pub use sites::{Change, Comparison, NEW, OLD, SitePair};
