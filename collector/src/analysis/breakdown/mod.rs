//! A selection's figures, divided and put in order.
//!
//! `ranking` goes by site, and `groups` by thread, module or process. `tree` is the whole tree of
//! calls, and `pruned_tree` the part that fits a screen. `resident` and `outside_heap` tell of
//! memory that is not in the recorded heap.

pub mod groups;
pub mod outside_heap;
pub mod pruned_tree;
pub mod ranking;
pub mod resident;
pub mod tree;
