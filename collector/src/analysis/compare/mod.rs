//! Differences between two selections, from one trace or from two builds of a program.

mod holders;
mod pairing;
mod sites;

pub use holders::{HeldChange, HolderChange, HolderChanges};
pub use sites::{Change, Comparison, NEW, OLD, SitePair};
