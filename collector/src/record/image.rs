//! One process image, from its arrival to its end.

use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::layout::exit_stop;
use heaptrace_shared::ring::Corrupt;
use heaptrace_shared::session::Hello;

use super::Books;
use super::anonymous::AnonymousGrowth;
use super::events::{Lane, Tracker};
use super::listener::Arrival;
use super::memory::{Memory, count_up};
use super::resident::{self, Recent};
use crate::aging::Heap;
use crate::allocators::Program;
use crate::present::terminal::units::counted;
use crate::process::tracer::seccomp::may_copy_memory;
use crate::process::watch::Watch;
use crate::system::files::file_name;
use crate::trace::{Amount, Earlier, Ending, Notice, Process, Record, Time};

pub struct Image {
    pub watch: Watch,
    pub hello: Hello,
    pub memory: Memory,
    pub process: Process,
    /// `None` while it is not in the trace: a forked child that has not used the heap.
    pub tracker: Option<Tracker>,
    pub lanes: Vec<Lane>,
    /// Set once it is known to be over. It ends at this stamp, or after its last event if later.
    pub end: Option<(u64, Ending)>,
    /// Its memory is no longer read.
    abandoned: bool,
    lost: u64,
    has_judged_sandbox: bool,
    pub has_lost_events: bool,
    pub resident: u64,
    pub recent: Recent,
    anonymous: AnonymousGrowth,
}

impl Image {
    pub fn new(arrival: Arrival, books: &mut Books) -> std::io::Result<Self> {
        let Arrival { hello, watch, executable, command, memory } = arrival;
        let memory = Memory::open(memory)?;
        let has_past = hello.attached || hello.forked;
        let anonymous = has_past.then(|| watch.anonymous_bytes()).flatten().unwrap_or(0);
        if hello.attached {
            let measured = hello.earlier_bytes != 0;
            let bytes = if measured { hello.earlier_bytes } else { anonymous };
            let earlier = Earlier { pid: watch.pid, bytes, measured };
            books.catalog.sink.write(Record::Earlier(earlier));
        }
        // If a borrower dies, the collector on standby tells the process.
        if hello.pid == watch.pid && !memory.is_on_standby() {
            memory.header().collector.store(std::process::id() as i32, Relaxed);
        }
        let start = books.timebase.time_of(hello.stamp.min(books.timebase.cut.stamp));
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
            memory,
            process,
            tracker: None,
            lanes: Vec::new(),
            end: None,
            abandoned: false,
            lost: 0,
            has_judged_sandbox: false,
            has_lost_events: false,
            resident: 0,
            recent: Recent::default(),
            anonymous: AnonymousGrowth::from(anonymous),
        };
        if !hello.forked {
            image.tracker(books);
            image.search_for_allocators(books);
        }
        Ok(image)
    }

    fn search_for_allocators(&self, books: &Books) {
        books.catalog.sink.search_for_allocators(Program {
            pid: self.watch.pid,
            executable: self.process.executable.clone(),
            has_own_malloc: self.hello.bypassed,
            is_attached: self.hello.attached,
        });
    }

    /// Puts it into the trace, if it is not there yet.
    pub fn tracker(&mut self, books: &mut Books) -> &mut Tracker {
        self.tracker.get_or_insert_with(|| {
            Tracker::new(books.catalog.process(self.process.clone()), self.watch.pid)
        })
    }

    /// It has not ended, and its events are still read.
    pub fn is_running(&self) -> bool {
        self.end.is_none() && !self.abandoned
    }

    /// The process has ended. Without a stamp of its own, it counts as live only for as long as it
    /// is known to have been.
    pub fn mark_ended(&mut self, books: &Books) {
        let stamp = self.memory.header().exit_stamp.load(Relaxed).min(books.timebase.clock.now());
        self.end.get_or_insert_with(|| (stamp, self.watch.ending()));
    }

    /// Brings new rings and events into sight.
    pub fn look(&mut self, books: &mut Books) {
        if !self.abandoned && self.try_look(books).is_err() {
            self.abandon_corrupt(books);
        }
    }

    fn try_look(&mut self, books: &mut Books) -> Result<(), Corrupt> {
        self.beat();
        for index in self.lanes.len()..self.memory.ring_count(self.lanes.len())? {
            self.tracker(books);
            if !std::mem::replace(&mut self.has_judged_sandbox, true) {
                self.memory
                    .header()
                    .may_copy
                    .store(may_copy_memory(self.watch.pid).into(), Relaxed);
            }
            match self.memory.map_ring(index) {
                Ok(reader) => self.lanes.push(Lane::new(reader)),
                Err(error) => {
                    self.abandon(
                        &format!("has a ring that the collector can't map ({error})"),
                        books,
                    );
                    return Ok(());
                }
            }
        }
        let mut lost = count_up(&mut self.lost, self.memory.header().lost.load(Relaxed))?;
        for index in self.memory.header().permit.0.reading_order(self.lanes.len()) {
            let reader = &mut self.lanes[index].reader;
            lost += reader.newly_lost()?;
            reader.consumer.refresh()?;
        }
        if lost > 0 {
            self.has_lost_events = true;
            let process = self.tracker(books).heap.process;
            match books.timeline.open.lost.iter_mut().find(|(other, _)| *other == process) {
                Some((_, count)) => *count += lost,
                None => books.timeline.open.lost.push((process, lost)),
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, books: &mut Books) {
        self.tracker.iter_mut().for_each(|tracker| tracker.heap.flush(&mut books.timeline));
    }

    /// Shows the program that the collector is at work.
    pub fn beat(&self) {
        self.memory.header().heartbeat.fetch_add(1, Relaxed);
    }

    pub fn abandon_corrupt(&mut self, books: &mut Books) {
        self.abandon(
            "overwrote the ring that it shares with the collector, which is now corrupt",
            books,
        );
    }

    fn abandon(&mut self, what: &str, books: &mut Books) {
        self.abandoned = true;
        self.memory.shut();
        self.drop_lanes(books);
        let text = format!("{} {what}; its later events are missing", self.name());
        books.catalog.sink.write(Record::Notice(Notice::Incomplete(text)));
    }

    fn drop_lanes(&mut self, books: &mut Books) {
        for mut lane in self.lanes.drain(..) {
            if let Some(tracker) = &mut self.tracker {
                tracker.cancel_realloc(&mut lane, &mut books.timeline);
            }
        }
    }

    pub fn name(&self) -> String {
        format!("{} (pid {})", file_name(&self.process.executable), self.watch.pid)
    }

    pub fn sample_resident(&mut self, books: &mut Books) {
        let sizes = self.end.is_none().then(|| self.watch.resident_and_anonymous()).flatten();
        let Some((bytes, anonymous)) = sizes.filter(|it| it.0 > 0) else { return };
        if self.knows_heap(books) {
            let live = self.tracker.as_ref().map_or(Amount::ZERO, |tracker| tracker.heap.live());
            let look = self.anonymous.needs_look(anonymous, live);
            let look = look.then(|| resident::private(self)).flatten();
            self.anonymous.note(anonymous, look, books.timebase.now());
        }
        if let Some(tracker) = self.tracker.as_ref().filter(|_| bytes != self.resident) {
            self.resident = bytes;
            let resident = &mut books.timeline.open.resident;
            resident.retain(|&(process, _)| process != tracker.heap.process);
            resident.push((tracker.heap.process, bytes));
        }
    }

    fn knows_heap(&self, books: &Books) -> bool {
        !(self.abandoned || books.catalog.has_paused)
    }

    /// Notes memory that its heap does not explain. All events up to `applied` are in the books.
    pub fn explain_growth(&mut self, applied: Time, books: &mut Books) {
        // After an `exec`, the last reading may have been of the next program.
        let is_replaced = self.end.is_some_and(|(_, ending)| ending == Ending::Exec);
        if !is_replaced && self.knows_heap(books) {
            let heap = self.tracker.as_mut().map(|tracker| &mut tracker.heap);
            self.anonymous.compare(|| heap.map_or(Amount::ZERO, Heap::take_recent_peak), applied);
        }
        if let Some(bytes) = self.anonymous.take_news(applied == Time(u64::MAX)) {
            self.tracker(books);
            let (pid, start) = (self.watch.pid, self.process.start);
            books.catalog.sink.write(Record::Notice(Notice::UnexplainedGrowth {
                pid,
                start,
                bytes,
            }));
            // A library that was loaded since may be the cause.
            self.search_for_allocators(books);
        }
    }

    /// Ends it in the trace, at the timeline's present time.
    pub fn finish(&mut self, ending: Ending, books: &mut Books) {
        self.drop_lanes(books);
        self.flush(books);
        self.sample_resident(books);
        self.explain_growth(Time(u64::MAX), books);
        let Some(tracker) = self.tracker.take() else { return };
        if let Some(split) = std::mem::take(&mut self.recent).into_record() {
            books.catalog.write(vec![split]);
        }
        let name = self.name();
        let notify = |notice: Notice| books.catalog.sink.write(Record::Notice(notice));
        if tracker.wrong_stacks > 0 {
            notify(Notice::Incomplete(format!(
                "{} stacks of {name} differ from a full unwind",
                tracker.wrong_stacks
            )));
        }
        if tracker.heap.freed_unseen() > 0 && !self.has_lost_events {
            let cause = match self.hello.attached {
                true => "a pointer to free that it copied before the attach",
                false => "a function that heaptrace does not hook",
            };
            notify(Notice::Incomplete(format!(
                "{name} freed {} or more unseen, as through {cause}; such a block looks live until its address is used again",
                counted(tracker.heap.freed_unseen(), "block")
            )));
        }
        if self.has_lost_events && !self.memory.can_hold_a_ring() {
            notify(Notice::Incomplete(format!(
                "{name} has a limit on file size (ulimit -f) that is too low for its events"
            )));
        }
        if self.memory.header().exit_stop.load(Relaxed) == exit_stop::MISSED {
            notify(Notice::Warning(format!(
                "{name} has no heap graph at its exit, as it could not be stopped there in time (docs/reference/heap-graphs.md)"
            )));
        }
        books.closer.end_process(&mut books.timeline, tracker.heap, ending);
    }
}
