//! The recording loop: what one pass does, when to make the next, and when it is all over.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::unbounded;

use super::Books;
use super::catalog::Catalog;
use super::inspections::Inspections;
use super::merge::{advance, merge};
use super::pace::Pace;
use super::requests::{confirm, delete_snapshots, done, take_snapshot};
use super::resident;
use super::roster::{Root, Roster};
use super::{Listener, Options, Remote, Sink};
use crate::aging::{Schedule, ShardWorkers, Timeline};
use crate::session::control::{Call, Reply, Request};
use crate::symbols;
use crate::system::progress::Progress;
use crate::trace::{End, Ending, Notice, Record, Time};

/// An image gets a thread for its bell at this age. Until then the naps are short anyway.
const DOORMAN_AGE: Time = Time::from_millis(3);
/// Resident sizes are read once per bucket, and less often if there are many processes.
const RESIDENT_SPACING: Time = Time::from_millis(5);

/// How long others must outlive the root to be worth a word, if they can be named and if not.
const NAMED_WAIT: Duration = Duration::from_millis(100);
const UNNAMED_WAIT: Duration = Duration::from_secs(1);

/// An error if writing the trace failed. Otherwise, the warnings about it and its followers.
pub type Outcome = io::Result<Option<String>>;

pub struct Recorder {
    roster: Roster,
    remote: Arc<Remote>,
    books: Books,
    inspections: Inspections,
    stop_at: Option<Time>,
    /// Who asked to stop, and waits for the finished trace.
    stoppers: Vec<Call>,
    farewell: Option<Box<dyn FnOnce(Vec<u32>)>>,
    resident_due: Time,
    split_due: Time,
    pace: Pace,
}

impl Recorder {
    pub fn new(
        listener: Listener,
        remote: Arc<Remote>,
        sink: Sink,
        root: Root,
        options: &Options,
    ) -> io::Result<Self> {
        let mut timeline =
            Timeline::new(Schedule::new(options.interval.map(Time::from)), options.sample_bytes);
        let pace = Pace::default();
        timeline.workers = ShardWorkers::for_cores(pace.cores);
        if !options.children {
            let text = "--no-children leaves out any process that the program starts";
            sink.write(Record::Notice(Notice::Warning(text.into())));
        }
        let books = Books {
            timeline,
            closer: Default::default(),
            catalog: Catalog::new(sink),
            timebase: listener.timebase,
        };

        Ok(Self {
            inspections: Inspections::new(options, root.pid, remote.clone()),
            roster: Roster::new(listener, remote.clone(), root, options)?,
            remote,
            books,
            stop_at: options.duration.map(Time::from),
            stoppers: Vec::new(),
            farewell: None,
            resident_due: Time(0),
            split_due: Time(0),
            pace,
        })
    }

    /// Takes in the processes that are waiting. Paused ones record from then on.
    pub fn take_in(&mut self) {
        self.pass();
    }

    /// `work` gets the pids that outlive the recording, once the trace is whole.
    pub fn before_confirming_stop(&mut self, work: impl FnOnce(Vec<u32>) + 'static) {
        self.farewell = Some(Box::new(work));
    }

    /// Records until the last process has ended, or until told to stop. If others outlive the root
    /// by a moment, `on_waiting` gets the name and pid of each.
    pub fn run(mut self, on_waiting: impl FnOnce(Vec<(&str, u32)>)) -> Outcome {
        let mut on_waiting = Some(on_waiting);
        let (mut root_ended_at, mut slept) = (None, Duration::ZERO);
        // A child connects and then lets go of its parent's memory. So only a pass that both
        // starts and ends with nothing left can be the last.
        let mut was_over = false;
        loop {
            self.pass();
            let now = self.books.timebase.cut.time;
            let is_over = self.roster.is_over(now);
            if is_over && was_over {
                return self.finish(true);
            }
            let due = self.stop_at.is_some_and(|time| now >= time);
            let is_stopping = due || self.remote.is_stopping();
            if is_stopping && self.inspections.wind_down() || self.books.catalog.must_stop() {
                self.roster.images.iter().for_each(|image| image.memory.shut());
                self.pass();
                return self.finish(false);
            }
            was_over = is_over;
            if is_over {
                continue;
            }
            // Time in which the collector was held up or caught up is not time spent waiting.
            if self.roster.root_ending.is_some()
                && now.0 - root_ended_at.get_or_insert(now).0 >= Time::from(NAMED_WAIT).0
                && on_waiting.is_some()
            {
                let alive = self.roster.alive();
                if (!alive.is_empty() || slept >= UNNAMED_WAIT)
                    && let Some(tell) = on_waiting.take()
                {
                    tell(alive);
                }
            }
            let nap = self.sleep();
            slept += if self.roster.root_ending.is_some() { nap } else { Duration::ZERO };
        }
    }

    /// Returns for how long it slept of its own accord.
    fn sleep(&self) -> Duration {
        let start = Instant::now();
        let stop_at = self.stop_at.filter(|&time| time > self.books.timebase.cut.time);
        let due = self.books.timeline.open.span.end.min(stop_at.unwrap_or(Time(u64::MAX)));
        let nap = self
            .pace
            .nap
            .min(Duration::from_nanos(due.0.saturating_sub(self.books.timebase.now().0)));
        if !nap.is_zero() {
            self.roster.sleep(nap);
        }
        start.elapsed().min(nap)
    }

    /// Everything is looked at after the cut, so all that happened before it is seen.
    fn pass(&mut self) {
        let calls = self.roster.listener.control.take_calls();
        let news = self.inspections.news();
        let exiting = resident::exiting(&self.roster.images);

        self.books.timebase.next_cut();
        let now = self.books.timebase.cut.time;
        let changed = self.roster.follow(&mut self.books);
        self.roster.read_news(&self.books);
        self.tend_images(now, changed);

        let ended = merge(&mut self.roster.images, &mut self.books);
        self.pace.wake_threads(&mut self.roster.images, &self.books.timebase);
        self.roster.remove(ended);
        self.roster.images.iter_mut().for_each(|it| it.explain_growth(now, &mut self.books));

        for notice in
            self.roster.expected.take_untraced(now).into_iter().chain(self.remote.take_notices())
        {
            self.books.catalog.sink.write(Record::Notice(notice));
        }
        for pid in exiting {
            resident::at_exit(pid, &mut self.roster.images, &mut self.books);
        }
        resident::at_own_snapshots(&mut self.roster.images, &mut self.books);
        if now >= self.split_due && !self.inspections.needs_processes() {
            self.split_due =
                resident::refresh(&mut self.roster.images, self.pace.slack(), &mut self.books);
        }
        calls.into_iter().for_each(|call| self.answer(call));
        let longest_nap = self.inspections.follow(news, &mut self.roster.images, &mut self.books);
        let is_ending = self.roster.images.iter().any(|image| image.end.is_some());
        self.pace.nap = if is_ending { Duration::ZERO } else { self.pace.nap.min(longest_nap) };
    }

    /// Brings their events into sight, and sets the pace by them.
    fn tend_images(&mut self, now: Time, changed: bool) {
        let (images, books) = (&mut self.roster.images, &mut self.books);
        images.iter_mut().for_each(|image| image.look(books));
        self.pace.adapt(images, changed, &books.timebase);
        books.timeline.workers.set_needed(self.pace.is_behind);
        for image in images.iter_mut().filter(|it| it.end.is_none()) {
            if now.0 - image.process.start.0 >= DOORMAN_AGE.0 {
                image.memory.answer_bell(&self.remote);
            }
        }
        if now >= self.resident_due {
            images.iter_mut().for_each(|image| image.sample_resident(books));
            images.iter().for_each(|image| resident::plan_exit(image, books.timeline.now()));
            let soonest = now.0 + RESIDENT_SPACING.0 * images.len() as u64;
            self.resident_due = Time(soonest).max(books.timeline.schedule.bucket_of(now).end);
        }
    }

    fn answer(&mut self, call: Call) {
        match call.request.clone() {
            Request::Status => confirm(call, None, &self.books),
            // The moment that it meant is long past.
            Request::Snapshot { .. } if call.is_cancelled() => {}
            Request::Snapshot { name } => {
                let snapshot = take_snapshot(name, &mut self.roster.images, &mut self.books);
                confirm(call, Some(snapshot), &self.books);
            }
            Request::Graph { name, pid } => {
                self.inspections.ask(call, name, pid, &mut self.roster.images, &mut self.books);
            }
            Request::DeleteSnapshots(snapshots) => delete_snapshots(call, snapshots, &self.books),
            Request::Stop => {
                self.remote.stop();
                self.stoppers.push(call);
            }
        }
    }

    /// `waited` if all processes have ended.
    fn finish(mut self, waited: bool) -> Outcome {
        self.roster.images.iter().for_each(|image| image.memory.shut());
        drop(self.roster.listener);
        resident::of_all(None, &mut self.roster.images, &mut self.books);
        self.remote.end();
        let running = self.roster.images.iter().filter(|image| image.end.is_none());
        let running: Vec<_> = running.map(|image| image.watch.pid).collect();
        let unreached = self.remote.take_unreached(&running);
        for index in 0..self.roster.images.len() {
            advance(&mut self.roster.images, Time(0), &mut self.books);
            let image = &mut self.roster.images[index];
            image.finish(
                image.end.map_or(Ending::StillRunning, |(_, ending)| ending),
                &mut self.books,
            );
        }
        self.inspections.finish(&mut self.books);
        let Books { mut timeline, mut closer, mut catalog, .. } = self.books;
        let time = timeline.now();
        let mut records = closer.close_bucket(&mut timeline, std::iter::empty());
        records.extend(self.roster.expected.finish(waited).chain(unreached).map(Record::Notice));
        catalog.write(records);
        let ending = match self.roster.root_ending {
            Some(Ending::Unknown) => self.remote.root_ending().unwrap_or(Ending::Unknown),
            ending => ending.unwrap_or(Ending::StillRunning),
        };
        let trace = catalog.sink.path.clone();
        let _progress = symbols::may_download().then(|| Progress::new("downloading debug files"));
        let (tell_place, place) = unbounded();
        if !self.stoppers.is_empty() {
            catalog.sink.once_readable(move |place| _ = tell_place.send(place));
        }
        let outcome = catalog.sink.finish(Record::End(End { time, ending }));
        let reply = match &outcome {
            Ok(_) => done(place.try_recv().unwrap_or(Some(trace)), None),
            Err(error) => Reply::Failed(format!("can't write the trace to {trace:?}: {error}")),
        };
        if let Some(work) = self.farewell {
            work(running);
        }
        self.stoppers.iter().for_each(|call| call.reply(&reply));
        outcome
    }
}
