//! The graph of a process that was never recorded. The walks of its heaps find all of its blocks, as
//! they find the older ones after an attach.
//!
//! | Module | Job |
//! |---|---|
//! | `take` | Copies a live process or a core, and has the graph built |
//! | `groups` | Sorts the blocks, which have no stacks, by their holder and their type or size |
//! | `gaps` | Says what a core lacks |

mod gaps;
mod groups;
mod take;

pub use groups::{Group, Shape};
pub use take::InspectedHeap;
