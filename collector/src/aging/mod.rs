//! Sorts blocks into buckets by birth and death. Allocations and frees go in, in order of time, and
//! the trace's buckets come out. Nothing here makes a system call, except to start threads.
//!
//! | Type | Holds |
//! |---|---|
//! | [`Timeline`] | What all processes share: the time, the open bucket and the live total |
//! | [`Heap`] | One process image's table of live blocks, and a counter for each of its origins |
//! | [`BucketCloser`] | What it takes to turn the open bucket and the heaps into records |

mod activity;
mod block;
mod closer;
mod counters;
mod heap;
mod mappings;
mod schedule;
mod shard;
mod shard_workers;
mod table;
#[cfg(test)]
mod tests;
mod timeline;

pub use block::{Block, CounterId, Extent};
pub use closer::BucketCloser;
pub use heap::Heap;
pub use mappings::Piece;
pub use schedule::Schedule;
pub use shard_workers::ShardWorkers;
pub use timeline::Timeline;
