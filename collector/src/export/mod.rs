//! A selection in the formats of other programs, one file for each.

pub mod folded;
