//! Compares a process's anonymous memory with its heap, to notice memory that no hook has seen.

use crate::allocators::{OwnedArea, Owner, with_overhead};
use crate::trace::{Amount, Time};

/// Less is not worth a record.
const LEAST: u64 = 4 << 20;

/// The most by which anonymous memory has grown beyond what the heap can account for.
#[derive(Default)]
pub struct AnonymousGrowth {
    /// What the process had when its recording began.
    baseline: u64,
    /// How much of the growth was in stacks and globals when the areas were last read.
    explained: u64,
    /// The rest of the growth at its highest, with the time, until the events before it have been applied.
    pending: Option<(u64, Time)>,
    /// The heap's peak before the last reading. Its pages go some time after its events.
    previous_peak: u64,
    /// The most that the heap can have had resident, which the allocator may still keep.
    heap: u64,
    highest: u64,
    written: u64,
}

impl AnonymousGrowth {
    pub fn from(baseline: u64) -> Self {
        Self { baseline, ..Self::default() }
    }

    /// Whether this reading could be reported, so that it is worth finding out where the memory is.
    /// That must be done soon: stacks go with their threads.
    pub fn needs_areas(&self, anonymous: u64, live: Amount) -> bool {
        let heap = self.heap.max(self.previous_peak).max(with_overhead(live));
        let excess = self.rest(anonymous).saturating_sub(heap);
        excess > LEAST.max(heap / 4).max(self.highest + self.highest / 4)
    }

    pub fn note(&mut self, anonymous: u64, areas: Option<&[OwnedArea]>, time: Time) {
        if let Some(areas) = areas {
            let private = |owners: &[Owner]| -> u64 {
                let all = areas.iter().filter(|it| owners.contains(&it.owner)).map(|it| &it.area);
                all.filter(|it| it.mapping.writable && !it.mapping.shared)
                    .map(|it| it.resident)
                    .sum()
            };
            let stacks_and_globals = private(&[Owner::File, Owner::Stack, Owner::Profiler]);
            // Some of them may be older than the recording, and must not excuse new mappings.
            let growth = anonymous.saturating_sub(self.baseline);
            self.explained =
                stacks_and_globals.min(growth.saturating_sub(private(&[Owner::Program])));
        }
        let rest = self.rest(anonymous);
        if self.pending.is_none_or(|(earlier, _)| earlier < rest) {
            self.pending = Some((rest, time));
        }
    }

    fn rest(&self, anonymous: u64) -> u64 {
        anonymous.saturating_sub(self.baseline).saturating_sub(self.explained)
    }

    /// `take_peak` gives the heap's peak since its last call, in the events up to `applied`.
    pub fn compare(&mut self, take_peak: impl FnOnce() -> Amount, applied: Time) {
        let Some((growth, _)) = self.pending.take_if(|it| it.1 <= applied) else { return };
        let peak = with_overhead(take_peak());
        // A large block that was never touched accounts for nothing once it is freed.
        self.heap = self.heap.max(growth.min(peak.max(self.previous_peak)));
        self.previous_peak = peak;
        self.highest = self.highest.max(growth.saturating_sub(self.heap));
    }

    /// The figure to write, if it has risen by a quarter, or at the end by anything.
    pub fn take_report(&mut self, is_last: bool) -> Option<u64> {
        let step = if is_last { 0 } else { self.written / 4 };
        (self.highest >= LEAST && self.highest > self.written + step).then(|| {
            self.written = self.highest;
            self.highest
        })
    }
}
