//! One process image, from its arrival to its end.

use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::layout::exit_stop;
use heaptrace_shared::patch::Unpatched;
use heaptrace_shared::ring::Corrupt;
use heaptrace_shared::session::Hello;
use indicatif::HumanCount;

use super::listener::Arrival;
use super::resident::{AnonymousGrowth, RecentSplit};
use super::shared_memory::{SharedMemory, count_up};
use super::sink::Naming;
use super::state::RecordingState;
use super::tracker::{ThreadRing, Tracker};
use crate::aging::Heap;
use crate::allocators::{Library, Program};
use crate::process::tracer::seccomp::may_copy_memory;
use crate::process::watch::Watch;
use crate::system::files::file_name;
use crate::trace::{Amount, Earlier, Ending, Notice, Process, ProcessId, Record, Time};

pub struct Image {
    pub watch: Watch,
    pub hello: Hello,
    pub memory: SharedMemory,
    pub process: Process,
    /// `None` while it is not in the trace: a forked child that has not used the heap.
    pub tracker: Option<Tracker>,
    pub rings: Vec<ThreadRing>,
    /// Set once it is known to be over. It ends at this stamp, or after its last event if later.
    pub end: Option<(u64, Ending)>,
    /// Its memory is no longer read.
    abandoned: bool,
    lost: u64,
    has_checked_seccomp: bool,
    /// As it was last seen in the header.
    unpatched: Option<Unpatched>,
    pub has_lost_events: bool,
    /// Its resident bytes at the last sample.
    pub resident: u64,
    pub recent: RecentSplit,
    pub anonymous: AnonymousGrowth,
}

impl Image {
    pub fn new(arrival: Arrival, state: &mut RecordingState) -> std::io::Result<Self> {
        let Arrival { hello, watch, executable, command, memory } = arrival;
        let memory = SharedMemory::open(memory)?;
        let has_past = hello.attached || hello.forked;
        let anonymous = has_past.then(|| watch.anonymous_bytes()).flatten().unwrap_or(0);
        if hello.attached {
            let measured = hello.earlier_bytes != 0;
            let bytes = if measured { hello.earlier_bytes } else { anonymous };
            let earlier = Earlier { pid: watch.pid, bytes, measured };
            state.interner.sink.write(Record::Earlier(earlier));
        }
        // A process that was started paused relies on its first collector, which outlives us.
        if hello.pid == watch.pid && !memory.pauses_at_end() {
            memory.header().collector.store(std::process::id() as i32, Relaxed);
        }
        let start = state.timebase.time_of(hello.stamp.min(state.timebase.cutoff.stamp));
        let process = Process {
            pid: watch.pid,
            parent_pid: hello.parent_pid,
            command,
            executable,
            start,
            forked: hello.forked,
            merged: 0,
        };
        let mut image = Self {
            watch,
            hello,
            unpatched: memory.unpatched(),
            memory,
            process,
            tracker: None,
            rings: Vec::new(),
            end: None,
            abandoned: false,
            lost: 0,
            has_checked_seccomp: false,
            has_lost_events: false,
            resident: 0,
            recent: RecentSplit::default(),
            anonymous: AnonymousGrowth::from(anonymous),
        };
        if !hello.forked {
            image.tracker(state);
            image.search_for_allocators(state);
        }
        Ok(image)
    }

    fn search_for_allocators(&self, state: &RecordingState) {
        state.interner.sink.to_namer(Naming::Allocators(Program {
            pid: self.watch.pid,
            executable: self.process.executable.clone(),
            has_own_malloc: self.hello.bypassed,
            is_attached: self.hello.attached,
            unpatched: self.unpatched,
        }));
    }

    /// Puts it into the trace, if it is not there yet.
    pub fn tracker(&mut self, state: &mut RecordingState) -> &mut Tracker {
        self.tracker.get_or_insert_with(|| {
            Tracker::new(state.interner.process(self.process.clone()), self.watch.pid)
        })
    }

    /// `None` while it is not in the trace.
    pub fn id(&self) -> Option<ProcessId> {
        Some(self.tracker.as_ref()?.heap.process)
    }

    pub fn library(&self) -> Library {
        let mapping_log = self.memory.header().mapping_log.load(Relaxed);
        Library { range: self.hello.library[0]..self.hello.library[1], mapping_log }
    }

    pub fn live(&self) -> Amount {
        self.tracker.as_ref().map_or(Amount::ZERO, |tracker| tracker.heap.live())
    }

    /// It has not ended, and its events are still read.
    pub fn is_running(&self) -> bool {
        self.end.is_none() && !self.abandoned
    }

    /// The process has ended. Without a stamp of its own, it counts as live only for as long as it
    /// is known to have been.
    pub fn mark_ended(&mut self, state: &RecordingState) {
        let stamp = self.memory.header().exit_stamp.load(Relaxed).min(state.timebase.clock.now());
        self.end.get_or_insert_with(|| (stamp, self.watch.ending()));
    }

    /// Maps new rings, and reads how far each ring has been written.
    pub fn refresh(&mut self, state: &mut RecordingState) {
        if !self.abandoned && self.try_refresh(state).is_err() {
            self.abandon_corrupt(state);
        }
    }

    fn try_refresh(&mut self, state: &mut RecordingState) -> Result<(), Corrupt> {
        self.heartbeat();
        if self.unpatched.is_none() && self.memory.unpatched().is_some() {
            self.unpatched = self.memory.unpatched();
            self.search_for_allocators(state);
        }
        for index in self.rings.len()..self.memory.ring_count(self.rings.len())? {
            self.tracker(state);
            if !std::mem::replace(&mut self.has_checked_seccomp, true) {
                let (pid, header) = (self.watch.pid, self.memory.shared_header());
                state.interner.sink.run(move || {
                    (*header).as_ref().may_copy.store(may_copy_memory(pid).into(), Relaxed);
                });
            }
            match self.memory.map_ring(index) {
                Ok(reader) => self.rings.push(ThreadRing::new(reader)),
                Err(error) => {
                    self.abandon(
                        &format!("has a ring that the collector can't map ({error})"),
                        state,
                    );
                    return Ok(());
                }
            }
        }
        let mut lost = count_up(&mut self.lost, self.memory.header().lost.load(Relaxed))?;
        for index in self.memory.header().permit.0.reading_order(self.rings.len()) {
            let reader = &mut self.rings[index].reader;
            lost += reader.newly_lost()?;
            reader.consumer.refresh()?;
        }
        if lost > 0 {
            self.has_lost_events = true;
            let process = self.tracker(state).heap.process;
            match state.timeline.open.lost.iter_mut().find(|(other, _)| *other == process) {
                Some((_, count)) => *count += lost,
                None => state.timeline.open.lost.push((process, lost)),
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, state: &mut RecordingState) {
        self.tracker.iter_mut().for_each(|tracker| tracker.heap.flush(&mut state.timeline));
    }

    /// Shows the program that the collector is at work.
    pub fn heartbeat(&self) {
        self.memory.header().heartbeat.fetch_add(1, Relaxed);
    }

    pub fn abandon_corrupt(&mut self, state: &mut RecordingState) {
        self.abandon(
            "overwrote the ring that it shares with the collector, which is now corrupt",
            state,
        );
    }

    fn abandon(&mut self, what: &str, state: &mut RecordingState) {
        self.abandoned = true;
        self.memory.stop_recording();
        self.drop_rings(state);
        let text = format!("{} {what}; its later events are missing", self.name());
        state.notify(Notice::Incomplete(text));
    }

    fn drop_rings(&mut self, state: &mut RecordingState) {
        for mut ring in self.rings.drain(..) {
            if let Some(tracker) = &mut self.tracker {
                tracker.cancel_realloc(&mut ring, &mut state.timeline);
            }
        }
    }

    pub fn name(&self) -> String {
        format!("{} (pid {})", file_name(&self.process.executable), self.watch.pid)
    }

    /// Whether all its allocations are still counted.
    pub fn knows_heap(&self, state: &RecordingState) -> bool {
        !(self.abandoned || state.interner.has_paused)
    }

    /// Notes memory that its heap does not explain. The events up to `applied` are counted.
    pub fn explain_growth(&mut self, applied: Time, state: &mut RecordingState) {
        // After an `exec`, the last reading may have been of the next program.
        let is_replaced = self.end.is_some_and(|(_, ending)| ending == Ending::Exec);
        if !is_replaced && self.knows_heap(state) {
            let heap = self.tracker.as_mut().map(|tracker| &mut tracker.heap);
            self.anonymous.compare(|| heap.map_or(Amount::ZERO, Heap::take_recent_peak), applied);
        }
        if let Some(bytes) = self.anonymous.take_report(applied == Time(u64::MAX)) {
            self.tracker(state);
            let (pid, start) = (self.watch.pid, self.process.start);
            state.notify(Notice::UnexplainedGrowth { pid, start, bytes });
            // A library that was loaded since may be the cause.
            self.search_for_allocators(state);
        }
    }

    /// Ends it in the trace, at the timeline's present time.
    pub fn finish(&mut self, ending: Ending, state: &mut RecordingState) {
        self.drop_rings(state);
        self.flush(state);
        self.explain_growth(Time(u64::MAX), state);
        let Some(tracker) = self.tracker.take() else { return };
        if let Some(split) = self.recent.split.take() {
            state.interner.write(vec![Record::Resident(split)]);
        }
        let name = self.name();
        if tracker.wrong_stacks > 0 {
            state.notify(Notice::Incomplete(format!(
                "{} stacks of {name} differ from a full unwind",
                tracker.wrong_stacks
            )));
        }
        if tracker.heap.counters.freed_unseen > 0 && !self.has_lost_events {
            let cause = match self.hello.attached {
                true => "a pointer to free that it copied before the attach",
                false => "a function that heaptrace does not hook",
            };
            state.notify(Notice::Incomplete(format!(
                "{name} freed {} or more unseen, as through {cause}; such a block looks live until its address is used again",
                match tracker.heap.counters.freed_unseen { 1 => "1 block".into(), count => format!("{} blocks", HumanCount(count)) }
            )));
        }
        if self.has_lost_events && !self.memory.can_hold_a_ring() {
            state.notify(Notice::Incomplete(format!(
                "{name} has a limit on file size (ulimit -f) that is too low for its events"
            )));
        }
        if self.memory.header().exit_stop.load(Relaxed) == exit_stop::MISSED {
            state.notify(Notice::Warning(format!(
                "{name} has no heap graph at its exit, as it could not be stopped there in time (docs/reference/heap-graphs.md)"
            )));
        }
        state.closer.end_process(&mut state.timeline, tracker.heap, ending);
    }
}
