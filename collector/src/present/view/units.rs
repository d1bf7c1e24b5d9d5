//! The forms in which the page gets metrics, times and amounts.

use crate::analysis::Metric;
use crate::trace::{Amount, Time};

/// With their names in the page.
pub(super) const METRICS: [(&str, Metric); 5] = [
    ("allocations", Metric::Allocations),
    ("allocated-bytes", Metric::AllocatedBytes),
    ("live-count", Metric::LiveCount),
    ("live-bytes", Metric::LiveBytes),
    ("peak-bytes", Metric::PeakBytes),
];

pub(super) fn seconds(time: Time) -> f64 {
    time.0 as f64 / 1e9
}

/// Bytes and blocks.
pub(super) fn pair(amount: Amount) -> [u64; 2] {
    [amount.bytes, amount.count]
}
