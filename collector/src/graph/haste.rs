//! How soon a process must be stopped for its graph, and for how long it may stay so.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::process::tracer::Pause;

/// For how long a process stays stopped because memory is short.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The same for a graph that is one of many, and that nobody has asked for.
const LONGEST_PAUSE_FOR_PEAK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    /// There is time to prepare, which shortens the pause.
    None,
    /// The heap may shrink at any moment.
    Peak,
    /// The process or the recording ends.
    End,
    /// The memory is about to run out. The kernel would kill the collector first, so the process
    /// stays stopped until its graph is built.
    NearLimit,
}

impl Haste {
    pub(super) fn longest_pause(self) -> Duration {
        if self == Self::Peak { LONGEST_PAUSE_FOR_PEAK } else { LONGEST_PAUSE }
    }
}

/// A process that stays stopped after its copy, until this is dropped or [`LONGEST_PAUSE`] is over.
pub struct Overtime {
    hold: Sender<()>,
    whole_pause: Receiver<Duration>,
}

impl Overtime {
    /// Returns when the process runs again. Its pause `began` at this time.
    pub(super) fn hold(pause: Pause, began: Instant, hand_over: impl FnOnce(Self)) {
        let ((hold, released), (report, whole_pause)) = (bounded(0), bounded(1));
        hand_over(Self { hold, whole_pause });
        pause.hold_during(
            LONGEST_PAUSE,
            || 0,
            || _ = released.recv_deadline(began + LONGEST_PAUSE),
        );
        drop(pause);
        _ = report.send(began.elapsed());
    }

    /// Returns the length of the whole pause, once the process runs again.
    pub(super) fn end(self) -> Option<Duration> {
        drop(self.hold);
        self.whole_pause.recv().ok()
    }
}
