//! Writes what the watcher finds into the trace: each kill, and the readings that differ enough.

use super::watcher::{Finding, Watcher};
use crate::record::image::Image;
use crate::record::sink::Writing;
use crate::record::state::RecordingState;
use crate::trace::{CgroupUse, LimitEvent, Record, Time};

/// A reading is written if a figure has changed by this part of the use, or at all in so long.
const USE_PER_CHANGE: u64 = 256;
const LONGEST_SILENCE: Time = Time::from_millis(10_000);
/// Away from the limit, readings lie this part of their time apart, up to a second.
const AGE_PER_SPACING: u64 = 100;
/// The rings are added up no more often than this for each image.
const REST_PER_IMAGE: Time = Time::from_millis(2);

#[derive(Default)]
pub struct Readings {
    pub latest: Option<CgroupUse>,
    written: Option<CgroupUse>,
    /// The bytes of all rings, and when they are added up again.
    rings: u64,
    rings_due: Time,
}

impl Readings {
    /// Returns the last of the new readings, as in [`Finding::Use`].
    pub fn take(
        &mut self,
        watcher: &Watcher,
        images: &[Image],
        state: &RecordingState,
    ) -> Option<(CgroupUse, bool)> {
        let mut last = None;
        for finding in watcher.findings.try_iter() {
            match finding {
                Finding::Use(usage, is_at_stake) => {
                    let usage = self.with_rings(usage, images);
                    (self.latest, last) = (Some(usage), Some((usage, is_at_stake)));
                    if self.written.is_none_or(|written| is_news(&written, &usage)) {
                        self.write_latest(state);
                    }
                }
                Finding::Kill(kill) => {
                    self.write_latest(state);
                    write(LimitEvent::Kill(kill), true, state);
                }
            }
        }
        last
    }

    /// The rings are ours, but are charged to the program, which writes to them first.
    fn with_rings(&mut self, usage: CgroupUse, images: &[Image]) -> CgroupUse {
        if usage.time >= self.rings_due {
            self.rings = images.iter().map(|image| image.memory.resident_bytes()).sum();
            self.rings_due = Time(usage.time.0 + REST_PER_IMAGE.0 * images.len() as u64);
        }
        let rings = self.rings.min(usage.shared);
        CgroupUse { shared: usage.shared - rings, own: usage.own + rings, ..usage }
    }

    pub fn write_latest(&mut self, state: &RecordingState) {
        if let Some(usage) = self.latest.filter(|_| self.latest != self.written) {
            self.written = Some(usage);
            write(LimitEvent::Use(usage), usage.is_near_limit(), state);
        }
    }
}

/// If we `may_be_killed` any moment, all records so far go to the file at once.
pub fn write(event: LimitEvent, may_be_killed: bool, state: &RecordingState) {
    state.interner.sink.write(Record::Limit(event));
    if may_be_killed {
        state.interner.sink.to_writer(Writing::Flush(Box::new(drop)));
    }
}

fn is_news(old: &CgroupUse, new: &CgroupUse) -> bool {
    let changes = old.parts().into_iter().zip(new.parts()).map(|(old, new)| old.abs_diff(new));
    let change = changes.fold(old.room.abs_diff(new.room), u64::max);
    let (waited, spacing) = (new.time.0 - old.time.0, new.time.0 / AGE_PER_SPACING);
    let is_due = waited >= spacing.min(Time::from_millis(1000).0)
        || (new.is_near_limit() && new.room < old.room / 4 * 3);
    (old.limit, old.kills_all) != (new.limit, new.kills_all)
        || (is_due && change > new.used() / USE_PER_CHANGE)
        || (waited >= LONGEST_SILENCE.0 && change > 0)
}
