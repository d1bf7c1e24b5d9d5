//! One origin's sums over all buckets. They are added up while a trace loads.

use super::{Amount, Bucket, Id};

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub born: Amount,
    /// This includes the blocks that were live when their process ended.
    pub live: Amount,
    /// How many blocks were freed within a millisecond.
    pub brief: u64,
    /// The sampling variances of `born`.
    pub count_variance: f32,
    pub bytes_variance: f32,
    /// One bit for each size class that was seen.
    pub size_classes: u64,
}

impl Totals {
    /// `all` is by origin.
    pub(super) fn add_bucket(all: &mut [Self], bucket: &Bucket) {
        for births in &bucket.births {
            let totals = &mut all[births.origin.index()];
            totals.born += births.born;
            totals.live += births.born - births.died;
        }
        for chunk in &bucket.deaths {
            all[chunk.origin.index()].live -= chunk.amount;
        }
        for tally in bucket.brief_lifetimes() {
            let totals = &mut all[tally.origin.index()];
            totals.brief = totals.brief.wrapping_add(tally.count);
        }
        for tally in &bucket.sizes {
            all[tally.origin.index()].size_classes |= 1 << tally.class;
        }
        for variance in &bucket.variances {
            let totals = &mut all[variance.origin.index()];
            totals.count_variance += variance.count;
            totals.bytes_variance += variance.bytes;
        }
    }
}
