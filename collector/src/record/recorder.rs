//! One pass over all rings, the sleep between passes, and the last records.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::graphs::GraphScheduler;
use super::handle::RecorderHandle;
use super::interner::Interner;
use super::limit::{LimitGuard, Step};
use super::listener::Listener;
use super::merge::{advance, merge};
use super::options::Options;
use super::polling::Polling;
use super::process_table::{ProcessTable, Root};
use super::resident::{AllPages, ResidentMeter};
use super::sink::{Sink, shortages, trim_heap};
use super::snapshots::{Applied, Requester, confirm};
use super::state::RecordingState;
use crate::aging::{BucketCloser, Schedule, ShardWorkers, Timeline};
use crate::system::descriptors::wait_readable;
use crate::trace::{End, Ending, NEAR_LIMIT, Notice, Record, Time};

/// A process gets a thread to wait on its wake-up futex once it is this old. Until then the
/// recorder polls often anyway.
const WAITER_AGE: Time = Time::from_millis(3);

pub struct Recorder {
    pub processes: ProcessTable,
    pub handle: Arc<RecorderHandle>,
    state: RecordingState,
    polling: Polling,
    meter: ResidentMeter,
    graphs: GraphScheduler,
    limit: LimitGuard,
    /// The snapshots that have been asked for, with their names. Each is taken once its pages are read.
    snapshots: Vec<(Box<dyn Requester>, Option<String>, AllPages)>,
}

impl Recorder {
    pub fn new(
        listener: Listener,
        handle: Arc<RecorderHandle>,
        sink: Sink,
        root: Root,
        options: &Options,
    ) -> io::Result<Self> {
        let (schedule, polling) = (Schedule::new(options.interval.map(Time::from)), Polling::new());
        let mut timeline = Timeline::new(schedule, options.sample_bytes);
        timeline.workers = ShardWorkers::for_cores(polling.cores);
        if !options.children {
            let text = "--no-children leaves out any process that the program starts";
            sink.notify(Notice::Warning(text.into()));
        }
        let (closer, interner) = (BucketCloser::default(), Interner::new(sink));
        let state = RecordingState { timeline, closer, interner, timebase: listener.timebase };
        Ok(Self {
            limit: LimitGuard::start(root.pid, options.graph, &state, handle.clone())?,
            state,
            graphs: GraphScheduler::new(options, root.pid, handle.clone()),
            processes: ProcessTable::new(listener, handle.clone(), root, options)?,
            meter: ResidentMeter::start(handle.clone(), options.children)?,
            handle,
            polling,
            snapshots: Vec::new(),
        })
    }

    /// The time up to which the last pass has applied all events.
    pub fn now(&self) -> Time {
        self.state.timebase.cutoff.time
    }

    pub fn sink(&self) -> &Sink {
        &self.state.interner.sink
    }

    /// Takes in new processes, and applies all events so far. Everything is looked at after the
    /// cutoff has been set, so nothing that happened before it is missed.
    pub fn pass(&mut self) {
        self.pass_once(false);
        let name = || Some(NEAR_LIMIT.into());
        match self.limit.update(&self.processes.images, self.graphs.is_busy(), &self.state) {
            Some(Step::Snapshot(requester)) => self.take_snapshot(requester, name()),
            Some(Step::Graph(requester, pid)) => self.take_graph(requester, name(), pid),
            Some(Step::CancelGraphs) => self.graphs.cancel_begun(),
            None => {}
        }
    }

    fn pass_once(&mut self, is_last: bool) {
        let Self { processes, state, polling, meter, graphs, limit, handle, .. } = self;
        // If one says that a process has stopped, this pass applies all its events.
        let worker_events = graphs.take_events();
        meter.note_exits(&processes.images);
        state.timebase.next_cutoff();
        let now = state.timebase.cutoff.time;
        let changed = processes.update(state);
        processes.read_mailboxes(state);

        let images = &mut processes.images;
        images.iter_mut().for_each(|image| image.refresh(state));
        polling.adapt(images, changed, &state.timebase);
        state.timeline.workers.set_needed(polling.is_behind);
        for image in images.iter_mut().filter(|it| it.end.is_none()) {
            if now.0 - image.process.start.0 >= WAITER_AGE.0 {
                image.memory.forward_wakeups(handle);
            }
        }
        meter.sample(images, state);
        // What connects during the last pass must stay queued, for whoever listens next.
        let ended = merge(images, (!is_last).then_some(&mut processes.listener), state);
        polling.wake_threads(images, &state.timebase);
        limit.watcher.note_processes(images, processes.root_ending);
        processes.remove(ended);

        let (images, untraced) = (&mut processes.images, processes.execs.take_untraced(now));
        images.iter_mut().for_each(|image| image.explain_growth(now, state));
        let notices = untraced.into_iter().chain(shortages()).chain(handle.take_refusals());
        notices.for_each(|notice| state.notify(notice));
        meter.update(images, state);
        if !graphs.needs_processes() {
            meter.measure_periodically(images, polling.slack, state);
        }
        let longest = graphs.update(worker_events, &mut Applied { images, state, meter });
        // A process that connected during a long pass has left the socket, so it would not wake us.
        let has_work =
            processes.listener.has_arrivals() || images.iter().any(|it| it.end.is_some());
        polling.sleep = if has_work { Duration::ZERO } else { polling.sleep.min(longest) };
        self.take_ready_snapshots();
    }

    /// Sleeps until the next pass is due, the `deadline` has come or `file` is readable. Returns for
    /// how long it slept of its own accord.
    pub fn sleep(&self, deadline: Option<Time>, file: BorrowedFd<'_>) -> Duration {
        let (start, bucket_end) = (Instant::now(), self.state.timeline.open.span.end);
        let due =
            deadline.filter(|&it| it > self.now()).map_or(bucket_end, |it| it.min(bucket_end));
        let left = Duration::from_nanos(due.0.saturating_sub(self.state.timebase.now().0));
        let sleep = self.polling.sleep.min(left);
        if !sleep.is_zero() {
            wait_readable(&[self.processes.epoll.0.as_fd(), file], sleep);
        }
        start.elapsed().min(sleep)
    }

    /// Answers once all that has been recorded so far can be read from the file.
    pub fn flush(&self, requester: Box<dyn Requester>) {
        confirm(requester, None, &self.state);
    }

    pub fn take_snapshot(&mut self, requester: Box<dyn Requester>, name: Option<String>) {
        let pages = self.meter.request_with_tree(&self.processes.images, &self.state);
        self.snapshots.push((requester, name, pages));
        self.take_ready_snapshots();
    }

    /// Takes a snapshot with a graph of process `pid`; or of each, if that is not a recorded one.
    pub fn take_graph(&mut self, requester: Box<dyn Requester>, name: Option<String>, pid: u32) {
        self.graphs.request(requester, name, pid, &mut self.processes.images, &mut self.state);
        self.polling.sleep = Duration::ZERO;
    }

    fn take_ready_snapshots(&mut self) {
        let Self { processes: ProcessTable { images, .. }, state, meter, snapshots, .. } = self;
        for (requester, name, pages) in snapshots.extract_if(.., |it| it.2.are_read()) {
            let snapshot = Applied { images, state, meter }.take_snapshot(name, &pages);
            confirm(requester, Some(snapshot), state);
        }
    }

    /// Stops the programs' hooks if the trace can take no more, or if the recording `is_stopping` and
    /// the last graphs have been copied. Returns whether it has.
    pub fn try_stop(&mut self, is_stopping: bool) -> bool {
        if self.limit.gave_way.is_some() {
            // The hooks go on for now, so that a full ring slows the program until we have made room.
            self.graphs.cancel_begun();
            return true;
        }
        let stops = is_stopping && self.graphs.wind_down() || self.state.interner.must_stop();
        if stops {
            self.processes.images.iter().for_each(|image| image.memory.stop_recording());
            self.pass_once(true);
        }
        stops
    }

    /// From now on, `report` hears how far the automatic graphs have come.
    pub fn report_graphs_to(&mut self, report: impl Fn(String) + Send + 'static) {
        self.graphs.on_progress = Box::new(report);
    }

    /// `waited` if all processes have ended. Returns the sink, the record that is to end the trace,
    /// and the pids that outlive the recording.
    pub fn finish(mut self, waited: bool) -> (Sink, Record, Vec<u32>) {
        let gives_way = self.limit.gave_way.is_some();
        if !gives_way {
            self.processes.images.iter().for_each(|image| image.memory.stop_recording());
        }
        let has_witness = self.limit.finish(&self.processes.images, &self.state);
        self.snapshots.iter().for_each(|(.., pages)| pages.wait());
        self.take_ready_snapshots();
        let ProcessTable { listener, mut images, execs, root_ending, .. } = self.processes;
        drop(listener);
        let (images, state, meter) = (&mut images[..], &mut self.state, &mut self.meter);
        meter.finish(images, state);
        self.handle.end();
        let running = images.iter().filter(|image| image.end.is_none());
        let running = Vec::from_iter(running.map(|image| image.watch.pid));
        let unreached = self.handle.take_unreached(&running);
        for index in 0..images.len() {
            advance(images, Time(0), state);
            let ending = images[index].end.map_or(Ending::StillRunning, |(_, ending)| ending);
            images[index].finish(ending, state);
        }
        if gives_way {
            trim_heap();
            images.iter().for_each(|image| image.memory.free_rings());
            _ = self.handle.gave_way.set(has_witness);
        }
        self.graphs.finish(&mut Applied { images: &mut [], state, meter });
        let time = state.timeline.now();
        let mut records = state.closer.close_bucket(&mut state.timeline, std::iter::empty());
        records.extend(execs.finish(waited).chain(unreached).map(Record::Notice));
        state.interner.write(records);
        let ending = match root_ending {
            Some(Ending::Unknown) => *self.handle.root_ending.get().unwrap_or(&Ending::Unknown),
            ending => ending.unwrap_or(Ending::StillRunning),
        };
        (self.state.interner.sink, Record::End(End { time, ending }), running)
    }
}
