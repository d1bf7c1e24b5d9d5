//! A selection's figures, divided and put in order.
//!
//! `ranking` goes by site, `groups` by thread, package, module or process, and `below` by any function
//! in a stack. `leaders` picks the sites for the report's lists, and `recent` those for `top`. `tree`
//! is the whole tree of calls, and `pruned_tree` the part that fits a screen. `resident` and
//! `outside_heap` tell of other memory. `processes` is the tree of processes, and `main_parts` picks what
//! the HTML page keeps of a large trace.

pub mod below;
pub mod groups;
pub mod leaders;
pub mod main_parts;
pub mod outside_heap;
pub mod processes;
pub mod pruned_tree;
pub mod ranking;
pub mod recent;
pub mod resident;
pub mod shared_pages;
pub mod tree;
pub mod within_site;
