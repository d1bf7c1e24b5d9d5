//! What is remembered of a process between its graphs, and when the next one is due.
//!
//! Each graph for growth needs a heap larger by some share than any before, so together they cost
//! a few times as much as the last.

use std::time::Duration;

use crate::record::image::Image;
use crate::record::interner::Interner;
use crate::trace::{Amount, GraphReason, Origin, OriginId, ProcessId, Pseudo, Time};

/// Growth that calls for a graph, once the program has run for long enough since the last.
struct Step {
    /// The heap has grown by its size divided by this, and by at least `bytes`.
    divisor: u64,
    bytes: u64,
    /// The program has run for so many times its last pause, and for at least `rest`.
    pauses: u32,
    rest: Duration,
    /// With more blocks, so many graphs would make the trace too large.
    most_blocks: u64,
}

/// Memory from before the recording is taken to consist of blocks of this size.
const SMALL_BLOCK: u64 = 64;
const REST: Duration = Duration::from_millis(100);
const STEPS: [Step; 3] = [
    Step { divisor: 4, bytes: 256 << 10, pauses: 1, rest: Duration::ZERO, most_blocks: u64::MAX },
    Step { divisor: 10, bytes: 16 << 10, pauses: 5, rest: REST, most_blocks: u64::MAX },
    Step { divisor: 50, bytes: 16 << 10, pauses: 5, rest: REST, most_blocks: 50_000 },
];

#[derive(Default)]
pub struct History {
    name: String,
    /// Its last graph has been queued.
    pub has_ended: bool,
    /// The most that was live at any graph.
    largest: u64,
    /// About how much it held before it was recorded.
    unseen: u64,
    /// What was live at the last pass.
    latest: u64,
    resumed: Time,
    pause: Duration,
    /// When the period began. `None` while its graph is being taken.
    period_start: Option<Time>,
    older: Option<OriginId>,
    has_warned: bool,
    /// The last pause that a warning has told of.
    told_pause: Time,
}

impl History {
    pub fn new(image: &Image, attached: bool) -> Self {
        let is_late = attached || image.hello.forked;
        Self {
            name: image.name(),
            unseen: is_late.then(|| image.watch.resident_bytes()).flatten().unwrap_or(0),
            resumed: image.process.start,
            period_start: Some(image.process.start),
            ..Self::default()
        }
    }

    /// Whether it has grown since the last call, and is larger than at any graph.
    pub fn is_rising(&mut self, live: u64) -> bool {
        live > std::mem::replace(&mut self.latest, live).max(self.largest)
    }

    pub fn has_grown(&self, live: Amount, now: Time) -> bool {
        STEPS.iter().filter(|step| live.count + self.unseen / SMALL_BLOCK <= step.most_blocks).any(
            |step| {
                live.bytes.saturating_sub(self.largest)
                    >= step.bytes.max((self.largest + self.unseen) / step.divisor)
                    && self.has_run_for(step.rest.max(self.pause * step.pauses), now)
            },
        )
    }

    /// Whether a periodic graph is due. No other is until [`Self::concluded`].
    pub fn take_period(&mut self, period: Time, now: Time) -> bool {
        let has_rested = self.has_run_for(self.pause, now);
        self.period_start
            .take_if(|start| has_rested && now.0.saturating_sub(start.0) >= period.0)
            .is_some()
    }

    fn has_run_for(&self, duration: Duration, now: Time) -> bool {
        Duration::from_nanos(now.0.saturating_sub(self.resumed.0)) >= duration
    }

    /// Returns whether it is larger than at any graph before.
    pub fn note_graph(&mut self, live: u64) -> bool {
        let is_larger = live > self.largest;
        self.largest = self.largest.max(live);
        is_larger
    }

    pub fn resumed(&mut self, now: Time, pause: Duration) {
        (self.resumed, self.pause) = (now, pause);
    }

    /// After a failure, the next attempt waits for more growth.
    pub fn concluded(&mut self, reason: GraphReason, failed: bool) {
        if reason == GraphReason::Period {
            self.period_start = Some(self.resumed);
        }
        if failed {
            self.largest = self.largest.max(self.latest);
        }
    }

    /// Only a process's first failure gives a warning.
    pub fn warning(&mut self, cause: &str) -> Option<String> {
        let is_first = !std::mem::replace(&mut self.has_warned, true);
        is_first.then(|| format!("a heap graph of {} could not be taken: {cause}", self.name))
    }

    /// For a pause that a lack of memory has made longer. Only one twice as long gives another.
    pub fn warning_of_pause(&mut self, pause: Time) -> Option<String> {
        (pause.0 > 2 * self.told_pause.0).then(|| {
            self.told_pause = pause;
            let millis = pause.0.div_ceil(1_000_000);
            format!("memory was short, so a heap graph stopped {} for {millis} ms", self.name)
        })
    }

    /// The origin of its blocks that are older than the recording.
    pub fn older_origin(&mut self, process: ProcessId, interner: &mut Interner) -> OriginId {
        *self.older.get_or_insert_with(|| {
            let stack = interner.pseudo_stack(Pseudo::AllocatedBeforeCollection);
            let thread = interner.thread("[unknown]".into());
            interner.origin(Origin { process, thread, stack })
        })
    }
}
