//! The recording loop: who is being traced, when to make the next pass, and when it is all over.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use heaptrace_shared::layout::ExecNews;
use heaptrace_shared::program::Obstacle;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::catalog::Catalog;
use super::events::Books;
use super::expected::Expected;
use super::image::Image;
use super::inspections::Inspections;
use super::listener::Arrival;
use super::memory::Memory;
use super::merge::{advance, merge};
use super::pace::Pace;
use super::requests::{confirm, delete_snapshots, done, take_snapshot};
use super::resident;
use super::watch::Watch;
use super::{Listener, Options, Sink};
use crate::aging::{Crew, Ledger, Schedule};
use crate::control::{Call, Reply, Request};
use crate::output::Progress;
use crate::symbols;
use crate::trace::{End, Ending, Notice, Record, Time};

/// An image gets a thread for its bell at this age. Until then the naps are short anyway.
const DOORMAN_AGE: Time = Time::from_millis(3);
/// Resident sizes are read once per bucket, and less often if there are many processes.
const RESIDENT_SPACING: Time = Time::from_millis(5);

/// How long others must outlive the root to be worth a word, if they can be named and if not.
const NAMED_WAIT: Duration = Duration::from_millis(100);
const UNNAMED_WAIT: Duration = Duration::from_secs(1);
const UNNAMED: &str = "some programs that could not be traced are not named, as they started faster than the collector could follow";

// What woke the loop. Any other key is a pid.
const KNOCK: u64 = u64::MAX;
const WAKE: u64 = u64::MAX - 1;
const CALL: u64 = u64::MAX - 2;

/// How other threads reach the loop.
pub struct Remote {
    pub(super) waker: OwnedFd,
    stop: AtomicBool,
    notices: (Sender<Notice>, Receiver<Notice>),
}

impl Remote {
    pub fn new() -> io::Result<Arc<Self>> {
        let waker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self { waker, stop: AtomicBool::new(false), notices: unbounded() }))
    }

    pub fn wake(&self) {
        _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }

    /// Puts a notice into the trace.
    pub fn note(&self, notice: Notice) {
        _ = self.notices.0.send(notice);
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Finishes the trace soon, at the user's wish. The programs go on.
    pub fn stop(&self) {
        symbols::hurry_downloads();
        self.end();
    }

    fn end(&self) {
        self.stop.store(true, Relaxed);
        self.wake();
    }
}

/// The process that recording begins with.
pub struct Root {
    pub pid: u32,
    pub program: String,
    /// Why it can't be traced, if that is known beforehand.
    pub obstacle: Option<Obstacle>,
}

/// An error if writing the trace failed. Otherwise, perhaps a warning about the stream.
pub type Outcome = io::Result<Option<String>>;

pub struct Recorder {
    listener: Listener,
    remote: Arc<Remote>,
    epoll: OwnedFd,
    books: Books,
    root: Watch,
    root_ending: Option<Ending>,
    images: Vec<Image>,
    /// The memory of images that have ended, while a child that has yet to connect still maps it.
    lingering: Vec<(Memory, bool)>,
    expected: Expected,
    inspections: Inspections,
    stop_at: Option<Time>,
    /// Who asked to stop, and waits for the finished trace.
    stoppers: Vec<Call>,
    farewell: Option<Box<dyn FnOnce(Vec<u32>)>>,
    resident_due: Time,
    pace: Pace,
}

pub(super) fn nanos(duration: Duration) -> Time {
    Time(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Recorder {
    pub fn new(
        listener: Listener,
        remote: Arc<Remote>,
        sink: Sink,
        root: Root,
        options: &Options,
    ) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        for socket in &listener.sockets {
            epoll::add(&epoll, socket, EventData::new_u64(KNOCK), EventFlags::IN | EventFlags::ET)?;
        }
        epoll::add(&epoll, &listener.control.socket, EventData::new_u64(CALL), EventFlags::IN)?;
        epoll::add(
            &epoll,
            &remote.waker,
            EventData::new_u64(WAKE),
            EventFlags::IN | EventFlags::ET,
        )?;
        let mut ledger =
            Ledger::new(Schedule::new(options.interval.map(nanos)), options.sample_bytes);
        let pace = Pace::default();
        ledger.crew = Crew::for_cores(pace.cores);
        let books = Books { ledger, catalog: Catalog::new(sink), timebase: listener.timebase };
        let mut expected = Expected::default();
        let news = ExecNews { stamp: 0, pid: root.pid, failed: false, obstacle: root.obstacle };
        if !options.attached {
            expected.announce(news, root.program, true, Time(0));
        }
        let recorder = Self {
            inspections: Inspections::new(options, remote.clone()),
            listener,
            remote,
            epoll,
            books,
            root: Watch::new(root.pid),
            root_ending: None,
            images: Vec::new(),
            lingering: Vec::new(),
            expected,
            stop_at: options.duration.map(nanos),
            stoppers: Vec::new(),
            farewell: None,
            resident_due: Time(0),
            pace,
        };
        recorder.watch(&recorder.root);
        Ok(recorder)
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
            let is_over = self.root_ending.is_some()
                && self.images.is_empty()
                && self.lingering.is_empty()
                && self.expected.is_settled(now)
                && !self.listener.expects_more();
            if is_over && was_over {
                return self.finish(true);
            }
            let due = self.stop_at.is_some_and(|time| now >= time);
            let is_stopping = due || self.remote.is_stopping();
            if is_stopping && self.inspections.wind_down() || self.books.catalog.must_stop() {
                self.images.iter().for_each(|image| image.memory.shut());
                self.pass();
                return self.finish(false);
            }
            was_over = is_over;
            if is_over {
                continue;
            }
            // Time in which the collector was held up or caught up is not time spent waiting.
            if self.root_ending.is_some()
                && now.0 - root_ended_at.get_or_insert(now).0 >= nanos(NAMED_WAIT).0
                && on_waiting.is_some()
            {
                let alive =
                    self.images.iter().filter(|it| it.end.is_none() && !it.watch.has_ended());
                let alive: Vec<_> =
                    alive.map(|it| (it.process.executable.as_str(), it.watch.pid)).collect();
                if (!alive.is_empty() || slept >= UNNAMED_WAIT)
                    && let Some(tell) = on_waiting.take()
                {
                    tell(alive);
                }
            }
            let nap = self.sleep();
            slept += if self.root_ending.is_some() { nap } else { Duration::ZERO };
        }
    }

    /// Returns for how long it slept of its own accord.
    fn sleep(&self) -> Duration {
        let start = Instant::now();
        let stop_at = self.stop_at.filter(|&time| time > self.books.timebase.cut.time);
        let due = self.books.ledger.open_span().end.min(stop_at.unwrap_or(Time(u64::MAX)));
        let nap = self
            .pace
            .nap
            .min(Duration::from_nanos(due.0.saturating_sub(self.books.timebase.now().0)));
        if !nap.is_zero() {
            _ = poll(
                &mut [PollFd::new(&self.epoll, PollFlags::IN)],
                Timespec::try_from(nap).ok().as_ref(),
            );
        }
        start.elapsed().min(nap)
    }

    fn watch(&self, watch: &Watch) {
        if let Some(pidfd) = &watch.pidfd {
            let key = EventData::new_u64(watch.pid.into());
            _ = epoll::add(&self.epoll, pidfd.as_fd(), key, EventFlags::IN | EventFlags::ONESHOT);
        }
    }

    /// Everything is looked at after the cut, so all that happened before it is seen.
    fn pass(&mut self) {
        let calls = self.listener.control.take_calls();
        let news = self.inspections.news();
        let exiting = resident::exiting(&self.images);
        self.books.timebase.next_cut();
        let now = self.books.timebase.cut.time;
        let changed = self.follow_processes();
        self.read_news();
        self.images.iter_mut().for_each(|image| image.look(&mut self.books));
        self.pace.adapt(&self.images, changed, &self.books.timebase);
        self.books.ledger.crew.call(self.pace.is_behind);
        for image in self
            .images
            .iter_mut()
            .filter(|it| it.end.is_none() && now.0 - it.process.start.0 >= DOORMAN_AGE.0)
        {
            image.memory.answer_bell(&self.remote);
        }
        if now >= self.resident_due {
            self.images.iter_mut().for_each(|image| image.sample_resident(&mut self.books));
            self.images.iter().for_each(|image| image.plan_exit(&self.books));
            let soonest = now.0 + RESIDENT_SPACING.0 * self.images.len() as u64;
            self.resident_due = Time(soonest).max(self.books.ledger.schedule.bucket_of(now).end);
        }

        let mut ended = merge(&mut self.images, &mut self.books);
        self.pace.wake_threads(&mut self.images, &self.books.timebase);
        ended.sort_unstable();
        for index in ended.into_iter().rev() {
            let image = self.images.remove(index);
            self.lingering.push((image.memory, image.hello.pid == image.watch.pid));
        }
        for notice in
            self.expected.take_untraced(now).into_iter().chain(self.remote.notices.1.try_iter())
        {
            self.books.catalog.sink.write(Record::Notice(notice));
        }
        resident::at_exit(&exiting, &self.images, &mut self.books);
        resident::at_own_snapshots(&mut self.images, &mut self.books);
        calls.into_iter().for_each(|call| self.answer(call));
        let longest_nap = self.inspections.follow(news, &mut self.images, &mut self.books);
        let is_ending = self.images.iter().any(|image| image.end.is_some());
        self.pace.nap = if is_ending { Duration::ZERO } else { self.pace.nap.min(longest_nap) };
    }

    fn answer(&mut self, call: Call) {
        match call.request.clone() {
            Request::Status => confirm(call, None, &self.books),
            // The moment that it meant is long past.
            Request::Snapshot { .. } if call.is_cancelled() => {}
            Request::Snapshot { name } => {
                let snapshot = take_snapshot(name, &mut self.images, &mut self.books);
                confirm(call, Some(snapshot), &self.books);
            }
            Request::Graph { name, pid } => {
                self.inspections.ask(call, name, pid, &mut self.images, &mut self.books);
            }
            Request::DeleteSnapshots(snapshots) => delete_snapshots(call, snapshots, &self.books),
            Request::Stop => {
                self.remote.stop();
                self.stoppers.push(call);
            }
        }
    }

    /// Takes in the images that have begun, and marks those that have ended. True if there were any.
    fn follow_processes(&mut self) -> bool {
        let mut keys = Vec::new();
        loop {
            let mut events = Vec::with_capacity(64);
            _ = epoll::wait(
                &self.epoll,
                rustix::buffer::spare_capacity(&mut events),
                Some(&Timespec::default()),
            );
            keys.extend(events.iter().map(|event| event.data.u64()));
            if events.len() < events.capacity() {
                break;
            }
        }
        if keys.contains(&CALL) {
            let remote = self.remote.clone();
            self.listener.control.accept(move || remote.wake());
        }
        let is_signalled = |watch: &Watch| {
            (watch.pidfd.is_none() || keys.contains(&watch.pid.into())) && watch.has_ended()
        };
        let arrivals = self.listener.arrivals(keys.contains(&KNOCK), self.images.is_empty());
        arrivals.into_iter().for_each(|arrival| self.admit(arrival));
        for image in self.images.iter_mut().filter(|image| image.end.is_none()) {
            if is_signalled(&image.watch) {
                image.mark_ended(&self.books);
            }
        }
        if self.root_ending.is_none() && is_signalled(&self.root) {
            self.root_ending = Some(self.root.ending());
        }
        // Our own process 1 waits at its exit, which will kill us and all others.
        let is_init = |image: &&mut Image| image.watch.pid == 1 && self.root.pid == 1;
        if let Some(init) = self.images.iter_mut().rfind(is_init)
            && init.memory.header().exit_stamp.load(Relaxed) != 0
        {
            init.mark_ended(&self.books);
            self.root_ending = Some(Ending::Unknown);
            self.remote.end();
        }
        keys.iter().any(|&key| key != WAKE)
    }

    fn admit(&mut self, arrival: Arrival) {
        let (pid, hello, program) = (arrival.watch.pid, arrival.hello, arrival.executable.clone());
        // A process that was paused is known already, and comes with new memory when it wakes.
        let is_asleep = |image: &&mut Image| {
            hello.attached
                && image.watch.pid == pid
                && image.end.is_none()
                && image.lanes.is_empty()
        };
        if let Some(image) = self.images.iter_mut().find(is_asleep) {
            return Memory::open(arrival.memory).into_iter().for_each(|it| image.memory = it);
        }
        if !hello.forked {
            self.expected.connected(hello.pid, hello.stamp, self.books.timebase.cut.time);
            let earlier = self.images.iter_mut().rev().find(|image| image.watch.pid == pid);
            earlier.into_iter().for_each(|image| {
                image.end = Some((hello.stamp.min(self.books.timebase.clock.cut()), Ending::Exec))
            });
        }
        if !self.listener.session.children && pid != self.root.pid {
            return Memory::open(arrival.memory).iter().for_each(Memory::shut);
        }
        match Image::new(arrival, &mut self.books) {
            Ok(image) => {
                self.watch(&image.watch);
                self.images.push(image);
            }
            Err(error) => {
                let text = format!(
                    "the collector could not read the events of {program} (pid {pid}): {error}"
                );
                self.books.catalog.sink.write(Record::Notice(Notice::Incomplete(text)));
            }
        }
    }

    /// Hears of the programs that are being started, and lets go of memory that nobody maps.
    fn read_news(&mut self) {
        let now = self.books.timebase.cut.time;
        // Asked first: after the last mapping is gone, no more news can come.
        let unmapped: Vec<_> =
            self.lingering.extract_if(.., |(memory, _)| memory.is_unmapped()).collect();
        let replaced = |image: &Image| {
            self.expected
                .exec_stamp(image.hello.pid, image.hello.stamp)
                .filter(|_| image.end.is_none() && image.memory.is_unmapped())
        };
        let ends: Vec<_> = self.images.iter().map(replaced).collect();
        for (image, stamp) in
            self.images.iter_mut().zip(ends).filter_map(|(image, end)| Some((image, end?)))
        {
            image.end = Some((stamp.min(self.books.timebase.cut.stamp), Ending::Exec));
        }

        let running =
            self.images.iter().map(|image| (&image.memory, image.hello.pid == image.watch.pid));
        let mut letters = Vec::new();
        for (memory, watchable) in
            running.chain(self.lingering.iter().chain(&unmapped).map(|(memory, it)| (memory, *it)))
        {
            memory
                .header()
                .take_news(|news, path| letters.push((news, path.collect::<Vec<u8>>(), watchable)));
            if memory.header().take_overflow() {
                self.remote.note(Notice::Warning(UNNAMED.to_owned()));
            }
        }
        letters.sort_by_key(|(news, ..)| news.failed);
        for (news, path, watchable) in letters {
            self.expected.announce(
                news,
                String::from_utf8_lossy(&path).into_owned(),
                watchable,
                now,
            );
        }
    }

    /// `waited` if all processes have ended.
    fn finish(mut self, waited: bool) -> Outcome {
        self.images.iter().for_each(|image| image.memory.shut());
        drop(self.listener);
        resident::of_all(None, &self.images, &mut self.books);
        self.remote.end();
        let running = self.images.iter().filter(|image| image.end.is_none());
        let running = running.map(|image| image.watch.pid).collect();
        for index in 0..self.images.len() {
            advance(&mut self.images, Time(0), &mut self.books);
            let image = &mut self.images[index];
            image.finish(
                image.end.map_or(Ending::StillRunning, |(_, ending)| ending),
                &mut self.books,
            );
        }
        self.inspections.finish(&mut self.books);
        let Books { ledger, mut catalog, .. } = self.books;
        let time = ledger.now();
        let mut records = ledger.finish();
        records.extend(self.expected.finish(waited).map(Record::Notice));
        catalog.write(records);
        let ending = self.root_ending.unwrap_or(Ending::StillRunning);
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
        self.farewell.into_iter().zip([running]).for_each(|(work, pids)| work(pids));
        self.stoppers.iter().for_each(|call| call.reply(&reply));
        outcome
    }
}
