//! Where most of a holder's bytes are.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Holder, Holders};

impl Holders {
    /// The route of the field that has most of the holder's bytes, with its containers, and those bytes.
    pub fn main_field(&self, holder: &Holder) -> Option<(usize, u64)> {
        let parts = holder.routes.iter().map(|&id| (self.own_field(id), self.routes[id].own.bytes));
        let sums = parts.into_grouping_map().sum();
        sums.into_iter().max_by_key(|&(route, bytes)| (bytes, Reverse(route)))
    }
}
