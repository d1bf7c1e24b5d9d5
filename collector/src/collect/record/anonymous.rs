//! Compares a process's anonymous memory with its heap, to notice memory that no hook has seen.

use crate::trace::{Amount, Time};

/// What an allocator may add to a block for its header and by rounding.
const OVERHEAD_PER_BLOCK: u64 = 32;
/// Less is not worth a record.
const LEAST: u64 = 4 << 20;

/// The most by which anonymous memory has grown beyond the heap's peak.
pub struct AnonymousGrowth {
    /// What the process had when its recording began.
    baseline: u64,
    /// The highest reading with its time, until the events before it have been applied.
    pending: Option<(u64, Time)>,
    highest: u64,
    written: u64,
}

impl AnonymousGrowth {
    pub fn from(baseline: u64) -> Self {
        Self { baseline, pending: None, highest: 0, written: 0 }
    }

    pub fn note(&mut self, anonymous: u64, time: Time) {
        if self.pending.is_none_or(|(earlier, _)| earlier < anonymous) {
            self.pending = Some((anonymous, time));
        }
    }

    /// `peak` is that of all events up to `applied`.
    pub fn compare(&mut self, peak: Amount, applied: Time) {
        let Some((anonymous, _)) = self.pending.take_if(|it| it.1 <= applied) else { return };
        let heap = peak.bytes.saturating_add(peak.count.saturating_mul(OVERHEAD_PER_BLOCK));
        let growth = anonymous.saturating_sub(self.baseline);
        self.highest = self.highest.max(growth.saturating_sub(heap));
    }

    /// The figure to write, if it has risen by a quarter, or at the end by anything.
    pub fn take_news(&mut self, is_last: bool) -> Option<u64> {
        let step = if is_last { 0 } else { self.written / 4 };
        (self.highest >= LEAST && self.highest > self.written + step).then(|| {
            self.written = self.highest;
            self.highest
        })
    }
}
