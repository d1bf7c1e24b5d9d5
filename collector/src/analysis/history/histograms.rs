//! How large blocks were, and how long they lived.

use crate::analysis::Selection;
use crate::trace::{LIFETIME_LIMITS, OriginId, SIZE_CLASSES};

/// Numbers of blocks, up to the chosen moment.
#[derive(Clone, Debug)]
pub struct Histograms {
    /// By [`size_class`](crate::trace::size_class).
    pub sizes: [u64; SIZE_CLASSES],
    /// The freed blocks by [`lifetime_class`](crate::trace::lifetime_class). The trace does not
    /// tie these to a time of birth, so a birth range does not narrow them.
    pub lifetimes: [u64; LIFETIME_LIMITS.len()],
}

impl Selection<'_> {
    /// `group_of` gives an index below `groups`.
    pub fn histograms(
        &self,
        groups: usize,
        group_of: impl Fn(OriginId) -> Option<usize>,
    ) -> Vec<Histograms> {
        let mut all = vec![Histograms { sizes: [0; _], lifetimes: [0; _] }; groups];
        let group_of = |origin| group_of(origin).filter(|_| self.has_origin[origin]);
        for (_, bucket) in self.trace.read_buckets(0..self.buckets_so_far) {
            for tally in bucket.sizes.iter().filter(|_| self.range.holds(bucket.span)) {
                if let Some(group) = group_of(tally.origin) {
                    let cell = &mut all[group].sizes[usize::from(tally.class)];
                    *cell = cell.saturating_add(tally.count);
                }
            }
            for tally in &bucket.lifetimes {
                if let Some(group) = group_of(tally.origin) {
                    let cell = &mut all[group].lifetimes[usize::from(tally.class)];
                    *cell = cell.saturating_add(tally.count);
                }
            }
        }
        all
    }
}
