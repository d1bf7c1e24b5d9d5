//! How high the live bytes went inside a bucket, which its sums can't tell.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{OriginId, ProcessId, Time};

/// Follows a bucket in which live bytes rose clearly above those at both of its ends. An *excess* is
/// by how much they did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Highs {
    /// The start of the bucket.
    pub time: Time,
    /// The highest sum over all processes, and its excess.
    pub bytes: u64,
    pub excess: u64,
    /// The highest live bytes of the processes that had a clear excess.
    pub processes: Vec<(ProcessId, u64)>,
    /// The largest excesses of origins, each at a time of its own.
    pub origins: Vec<(OriginId, u64)>,
}

impl Highs {
    const ORIGINS: usize = 16;

    /// Whether a chart that reaches `high` would show this excess.
    pub fn is_clear(high: u64, excess: u64) -> bool {
        excess >= (high / 64).max(4096)
    }

    /// Whether it tells anything that its bucket does not.
    pub fn is_notable(&self) -> bool {
        !self.processes.is_empty()
            || !self.origins.is_empty()
            || Self::is_clear(self.bytes, self.excess)
    }

    /// Keeps each process once, and the origins with the largest excesses.
    pub fn trim(&mut self) {
        keep_highest(&mut self.processes);
        keep_highest(&mut self.origins);
        self.origins.truncate(Self::ORIGINS);
    }
}

/// Leaves each id once, and the highest first.
fn keep_highest<I: Copy + Ord + std::hash::Hash>(list: &mut Vec<(I, u64)>) {
    list.sort_unstable_by_key(|&(id, bytes)| (Reverse(bytes), id));
    *list = list.drain(..).unique_by(|it| it.0).collect();
}
