//! Differences between two selections, from one trace or from two builds of a program.

mod holders;
mod pairing;
mod sites;
mod stacks;

pub use holders::{HeldChange, HolderChange, HolderChanges, holder_changes};
pub use sites::{Change, Comparison, NEW, OLD, SitePair};
