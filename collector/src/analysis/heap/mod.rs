//! What heap graphs say: who holds the memory, and what is leaked.
//!
//! [`Selection::graphs`] picks the graphs, and the methods of [`Graphs`] answer over all of them.
//! The filters choose which blocks count; paths may lead through any. Nothing here recurses, and
//! all work is within a logarithm of linear in the size of a graph. Only that for retained sizes also
//! grows with the number of types on a path.
//!
//! `reach` searches a graph from its roots, and `leaks` sums what is left. `lists` decides who holds
//! the members of the `chains`, `cursors` finds the pointers that only look into a block, and `reroute`
//! makes the paths agree with both. `retained` gives retained sizes.
//! `routes` joins each block's `owners` with the `steps` of the path to it, which gives the
//! `holders`. `sharing` finds the other `ways` to a block.

mod ancestry;
mod attribution;
mod by_class;
mod by_stack;
mod chains;
mod choice;
mod classes;
mod cursors;
mod free_lists;
mod gaps;
mod holders;
mod kinds;
mod leaks;
mod links;
mod lists;
mod main_field;
mod moments;
mod outline;
mod owners;
mod predecessors;
mod reach;
mod reroute;
mod retained;
mod retentions;
mod routes;
mod sharing;
mod site_holders;
mod steps;
#[cfg(test)]
mod tests;
mod unpacked;
mod ways;

pub use attribution::TypeAttribution;
pub use by_class::ClassTotal;
pub use choice::Graphs;
pub use classes::Class;
pub use gaps::lacks_types;
pub use holders::{Holder, HolderKey, Holders, Route};
pub use leaks::{LeakGroup, LeakPart, LeakRole, Leaks};
pub use links::{FieldAuthor, Links, clip};
pub use outline::{OutlineItem, OutlineRow};
pub use reach::{Reach, Source};
pub use retentions::{Retention, retentions};
pub use site_holders::{Hold, HoldersBySite, Share, SiteHolders};
pub use unpacked::Heap;
pub use ways::Way;
