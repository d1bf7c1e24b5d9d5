//! Ages blocks into buckets by birth and death. Pure bookkeeping: allocations and frees go in, in
//! order of time, and the trace's buckets come out.
//!
//! A [`Ledger`] keeps the time and what all processes share; each process image has a [`Heap`].

mod accounts;
mod activity;
mod blocks;
mod crew;
mod heap;
mod ledger;
mod regions;
mod schedule;
mod shard;
#[cfg(test)]
mod tests;

pub use accounts::AccountId;
pub use blocks::{Block, Extent};
pub use crew::Crew;
pub use heap::Heap;
pub use ledger::Ledger;
pub use regions::Piece;
pub use schedule::Schedule;
