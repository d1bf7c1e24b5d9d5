//! Differences between two selections, from one trace or from two builds of a program.

mod pairing;
mod sites;

pub use sites::{Change, Comparison, NEW, OLD, SitePair};
