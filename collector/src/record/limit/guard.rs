//! Gives up ever more as the room under the limit runs out.
//!
//! | Room left | Step |
//! |---|---|
//! | Near the limit | The `near-limit` snapshot is taken, and the caches of debug information go |
//! | Less than the reserve, while a graph is made | The graph is cancelled |
//! | Too little for the program's next half second | The recording ends, and its memory is given back |

use std::io;
use std::sync::Arc;

use crossbeam_channel::TryRecvError;

use super::near_limit::{AwaitedGraph, NearLimit};
use super::readings::{Readings, write};
use super::watcher::Watcher;
use crate::record::handle::RecorderHandle;
use crate::record::image::Image;
use crate::record::sink::Naming;
use crate::record::snapshots::Requester;
use crate::record::state::RecordingState;
use crate::trace::{CgroupUse, CollectorEnd, LimitEvent, NEAR_LIMIT, Notice, Time};

/// What finishing the trace may take, but no more than this part of the limit.
const RESERVE: u64 = 4 << 20;
const LIMIT_PER_RESERVE: u64 = 32;
/// For how long the room must last, at the present growth.
const LEAD: Time = Time::from_millis(500);
/// With less time than this left, the program waits for its graph, which may be slow on a disk.
const URGENT: Time = Time::from_millis(60_000);
/// How long a program gets to start, before a snapshot that can wait.
const START_UP: Time = Time::from_millis(1000);
/// The least time between two `near-limit` snapshots. It doubles with each.
const FIRST_REST: Time = Time::from_millis(5000);

/// What the recorder is to do.
pub enum Step {
    Snapshot(Box<dyn Requester>),
    /// The same with a graph of this pid.
    Graph(Box<dyn Requester>, u32),
    CancelGraphs,
}

pub struct LimitGuard {
    pub watcher: Watcher,
    wants_graphs: bool,
    readings: Readings,
    /// The reading that growth is measured from, and the one that will take its place.
    earlier: Option<[CgroupUse; 2]>,
    /// Our own memory when no graph was being made, and the last time that one was.
    resting_own: u64,
    graph_seen: Time,
    /// When the next snapshot may be taken. `None` until the use has fallen well below the limit.
    snapshot_due: Option<Time>,
    rest: Time,
    /// The pid and size of the largest process at the first snapshot, until another has outgrown it.
    first_subject: Option<(u32, u64)>,
    graph: Option<AwaitedGraph>,
    /// How many snapshots there were when the graph was asked for, until it has taken its own.
    owed: Option<usize>,
    has_cancelled: bool,
    /// When the recording had to end.
    pub gave_way: Option<Time>,
}

impl LimitGuard {
    pub fn start(
        root: u32,
        wants_graphs: bool,
        state: &RecordingState,
        handle: Arc<RecorderHandle>,
    ) -> io::Result<Self> {
        Ok(Self {
            watcher: Watcher::start(
                root,
                state.interner.sink.path.clone(),
                state.timebase,
                handle,
            )?,
            wants_graphs,
            readings: Readings::default(),
            earlier: None,
            resting_own: 0,
            graph_seen: Time(0),
            snapshot_due: Some(START_UP),
            first_subject: None,
            rest: FIRST_REST,
            graph: None,
            owed: None,
            has_cancelled: false,
            gave_way: None,
        })
    }

    /// `makes_graph` if one is being taken or built.
    pub fn update(
        &mut self,
        images: &[Image],
        makes_graph: bool,
        state: &RecordingState,
    ) -> Option<Step> {
        if makes_graph {
            self.graph_seen = state.timebase.now();
        }
        self.conclude_graph(state);
        // The snapshot must not depend on a graph that fails, or that waits while the room goes.
        self.owed.take_if(|count| *count != state.interner.snapshots);
        let is_late =
            self.graph.is_none() || self.readings.latest.is_some_and(|it| self.is_very_near(it));
        if self.owed.take_if(|_| is_late).is_some() {
            return Some(Step::Snapshot(Box::new(NearLimit::default())));
        }
        let previous = self.readings.latest;
        let (usage, is_at_stake) = self.readings.take(&self.watcher, images, state)?;
        let limit = usage.limit?;
        if usage.time > self.graph_seen || usage.own < self.resting_own {
            self.resting_own = usage.own;
        }
        // A graph's memory is about to come back.
        let resting = CgroupUse { room: usage.program_room() - self.resting_own, ..usage };
        let growth = self.growth_in_lead(usage);
        let reserve = RESERVE.min(limit / LIMIT_PER_RESERVE);
        let is_full = is_at_stake && usage.room < reserve;
        if !(CgroupUse { room: resting.room / 2, ..usage }).is_near_limit() {
            self.snapshot_due.get_or_insert(Time(usage.time.0.saturating_add(self.rest.0)));
        }
        // The last one may have been of a wrapper, or of a program that had only just begun.
        let is_outgrown = |&mut (pid, resident): &mut (u32, u64)| {
            largest(images).is_some_and(|it| it.watch.pid != pid || it.resident / 2 > resident)
        };
        if self.first_subject.take_if(is_outgrown).is_some() {
            self.snapshot_due.get_or_insert(Time(usage.time.0 + START_UP.0));
        }
        let cannot_wait = self.rest == FIRST_REST && self.is_very_near(usage);
        let is_due =
            |due: &mut Time| resting.is_near_limit() && (usage.time >= *due || cannot_wait);
        let step = if self.snapshot_due.take_if(is_due).is_some() {
            let is_urgent = is_at_stake && growth * (URGENT.0 / LEAD.0) > resting.room;
            Some(self.near_limit(images, !is_full, is_urgent, state))
        } else {
            (is_full && makes_graph).then(|| self.cancel_graphs(state))
        };

        // A long pass may keep us from looking again.
        let jump = previous.map_or(0, |it| it.program_room().saturating_sub(usage.program_room()));
        // The growth may end any moment, so it counts only as far as leaving makes a difference.
        let margin = growth.max(2 * jump).min(self.resting_own).max(reserve);
        if is_at_stake && resting.room < margin && self.graph.is_none() {
            self.gave_way.get_or_insert(usage.time);
        }
        step
    }

    /// Half of the room that counts as near is gone too, not counting what a graph takes.
    fn is_very_near(&self, usage: CgroupUse) -> bool {
        let room = usage.program_room().saturating_sub(self.resting_own) * 2;
        CgroupUse { room, ..usage }.is_near_limit()
    }

    /// How many bytes the program has lately grown by in [`LEAD`].
    fn growth_in_lead(&mut self, usage: CgroupUse) -> u64 {
        let [from, next] = self.earlier.get_or_insert([usage; 2]);
        if usage.time.0 - next.time.0 >= LEAD.0 {
            *from = std::mem::replace(next, usage);
        }
        let rise = from.program_room().saturating_sub(usage.program_room());
        (rise as f64 * LEAD.0 as f64 / (usage.time.0 - from.time.0).max(LEAD.0) as f64) as u64
    }

    fn near_limit(
        &mut self,
        images: &[Image],
        has_room: bool,
        is_urgent: bool,
        state: &RecordingState,
    ) -> Step {
        let largest = largest(images);
        if self.rest == FIRST_REST {
            self.first_subject = largest.map(|it| (it.watch.pid, it.resident));
        }
        self.rest = Time(self.rest.0.saturating_mul(2));
        self.readings.write_latest(state);
        state.interner.sink.to_namer(Naming::FreeMemory);
        let Some(image) = largest.filter(|_| self.wants_graphs && has_room) else {
            return Step::Snapshot(Box::new(NearLimit::default()));
        };
        let (requester, graph) = NearLimit::with_graph(is_urgent);
        (self.graph, self.owed) = (Some(graph), Some(state.interner.snapshots));
        Step::Graph(Box::new(requester), image.watch.pid)
    }

    fn conclude_graph(&mut self, state: &RecordingState) {
        let Some(outcome) = self.graph.as_ref().map(|it| it.outcome.try_recv()) else { return };
        self.graph.take_if(|_| outcome != Err(TryRecvError::Empty));
        if let Ok(Some(failure)) = outcome {
            state.notify(Notice::Warning(format!(
                "at the snapshot {NEAR_LIMIT}, heaptrace {failure}"
            )));
        }
    }

    fn cancel_graphs(&mut self, state: &RecordingState) -> Step {
        self.graph.iter().for_each(AwaitedGraph::cancel);
        if !std::mem::replace(&mut self.has_cancelled, true) {
            let text = "a heap graph was given up, as it would have filled the memory limit";
            state.notify(Notice::Warning(text.into()));
        }
        Step::CancelGraphs
    }

    /// Returns whether a witness watches on.
    pub fn finish(&mut self, images: &[Image], state: &RecordingState) -> bool {
        let has_witness = self.watcher.finish(self.gave_way);
        self.readings.take(&self.watcher, images, state);
        self.readings.write_latest(state);
        if let Some(time) = self.gave_way {
            write(LimitEvent::CollectorEnd(CollectorEnd { time, was_killed: false }), true, state);
        }
        has_witness
    }
}

fn largest(images: &[Image]) -> Option<&Image> {
    images.iter().filter(|image| image.is_running()).max_by_key(|image| image.resident)
}
