//! Takes each graph from the queue through the stop of its process and the builder to the trace.
//!
//! One process is stopped at a time, and none while a graph is being built, so there is one copy at
//! most. One exception is a heap that has outgrown the graph being built, or is about to exhaust the
//! memory: that graph is then cancelled. The other is the root process, if it has waited long at its exit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use crossbeam_channel::Sender;

use super::exits::Exits;
use super::inventory;
use super::job::{GraphRequest, Job, find_alive, recorded, running};
use super::planner::{LONG_SLEEP, Planner};
use crate::graph::{BuiltGraph, Copied, Inventory, Overtime, WorkerEvent, Workers};
use crate::process::arch;
use crate::record::handle::RecorderHandle;
use crate::record::image::Image;
use crate::record::options::Options;
use crate::record::resident::AllPages;
use crate::record::sink::Writing;
use crate::record::snapshots::{Applied, Requester};
use crate::record::state::RecordingState;
use crate::system::panics::contain;
use crate::trace::{GraphReason, Node, Notice, ProcessId, Time};

pub struct GraphScheduler {
    /// Graphs are taken without being asked for.
    automatic: bool,
    sample_bytes: Option<u64>,
    /// Until the first graph has put it into the trace.
    caveat: Option<&'static str>,
    planner: Planner,
    waiting: VecDeque<Job>,
    stop: Option<Stop>,
    /// Oldest first.
    building: VecDeque<Job>,
    /// The processes of `stop` and `building`, as the sink knows them.
    announced: Vec<ProcessId>,
    exits: Exits,
    workers: Workers,
    /// Hears how far the graphs have come that nobody has requested.
    pub on_progress: Box<dyn Fn(String) + Send>,
}

struct Stop {
    job: Job,
    /// The process stays stopped until this is dropped.
    hold: Option<Sender<()>>,
    /// From the stop until its blocks are listed: the room for them, and the pages of its snapshot.
    unlisted: Option<(Vec<Node>, AllPages)>,
    inventory: Option<Inventory>,
}

impl GraphScheduler {
    pub fn new(options: &Options, root_pid: u32, handle: Arc<RecorderHandle>) -> Self {
        let (period, attached) = (options.graph_every.map(Time::from), options.attached);
        Self {
            automatic: options.graph,
            sample_bytes: options.sample_bytes,
            caveat: arch::CAVEAT,
            planner: Planner { period, attached, ..Planner::default() },
            waiting: VecDeque::new(),
            stop: None,
            building: VecDeque::new(),
            announced: Vec::new(),
            exits: Exits::new(options.graph, root_pid),
            workers: Workers::new(move || handle.wake(), options.graph || root_pid == 1),
            on_progress: Box::new(drop),
        }
    }

    pub fn request(
        &mut self,
        requester: Box<dyn Requester>,
        name: Option<String>,
        pid: u32,
        images: &mut [Image],
        state: &mut RecordingState,
    ) {
        if let Some(image) = images.iter_mut().find(|it| it.watch.pid == pid && it.is_running()) {
            image.tracker(state);
        }
        let is_one = running(images).any(|(_, image)| image.watch.pid == pid);
        let wanted = running(images).filter(|(_, image)| !is_one || image.watch.pid == pid);
        self.queue_next(GraphRequest::new(requester, name, wanted.map(|it| it.0).collect()), state);
    }

    fn queue_next(&mut self, mut request: GraphRequest, state: &RecordingState) {
        let Some(process) = request.processes.next() else { return request.answer(state) };
        match Job::requested(process, request) {
            job if job.is_urgent() => self.waiting.push_front(job),
            job => self.waiting.push_back(job),
        }
    }

    /// To be taken before a pass and given to [`Self::update`] after it.
    pub fn take_events(&self) -> Vec<WorkerEvent> {
        self.workers.events.try_iter().collect()
    }

    /// Returns how long the recorder may sleep.
    pub fn update(&mut self, events: Vec<WorkerEvent>, applied: &mut Applied<'_>) -> Duration {
        for event in events {
            match event {
                WorkerEvent::Stopped(nodes) => self.on_stopped(nodes, applied),
                WorkerEvent::Resumed(copied, overtime) => self.build(*copied, overtime, applied),
                WorkerEvent::Exited(process, held) => self.exits.on_exited(process, held, applied),
                WorkerEvent::Built(graph) => {
                    let Some(job) = self.building.pop_front() else { continue };
                    self.conclude(job, graph, applied);
                }
            }
        }
        self.list_blocks(applied);
        for job in self.waiting.iter().chain(self.begun()) {
            match &job.request {
                Some(request) => request.relay(&job.progress),
                None => job.progress.take_report().into_iter().for_each(&self.on_progress),
            }
        }
        self.waiting.retain(|job| job.request.is_none() || !job.progress.is_cancelled());
        self.update_exits(applied);
        let longest_sleep = if self.automatic { self.plan(applied) } else { Duration::MAX };
        while self.waiting.front().is_some_and(|job| self.may_begin(job))
            && let Some(job) = self.waiting.pop_front()
        {
            self.building.iter().for_each(|outgrown| outgrown.progress.cancel());
            self.begin(job, applied);
        }
        let begun = Vec::from_iter(self.begun().map(|job| job.process));
        if begun != self.announced {
            applied.state.interner.sink.to_writer(Writing::ExpectGraphs(begun.clone()));
            self.announced = begun;
        }
        if !self.is_busy() && self.planner.histories.len() > running(applied.images).count() {
            let is_over = |id: &ProcessId, _: &mut _| running(applied.images).all(|it| it.0 != *id);
            self.planner.histories.extract_if(is_over).for_each(|(id, _)| self.workers.forget(id));
        }
        longest_sleep
    }

    fn begun(&self) -> impl Iterator<Item = &Job> {
        self.building.iter().chain(self.stop.iter().map(|stop| &stop.job))
    }

    fn may_begin(&self, job: &Job) -> bool {
        let gives_way = |other: &Job| job.is_urgent() && other.reason == GraphReason::Growth;
        self.stop.is_none() && self.building.iter().all(gives_way)
    }

    fn update_exits(&mut self, applied: &mut Applied<'_>) {
        for process in self.exits.take_measured(applied) {
            if self.automatic {
                let held =
                    self.waiting.iter().take_while(|it| self.exits.held(it.process).is_some());
                self.waiting.insert(held.count(), Job::new(process, GraphReason::End));
            } else {
                self.release_exit(process, applied.images);
            }
        }
        for image in
            applied.images.iter().filter(|image| image.memory.header().asks_for_exit_stop())
        {
            // A process can have only one tracer, so one that is stopped gets its answer later.
            let is_stopped = (self.stop.iter().map(|stop| &stop.job))
                .chain(self.building.iter().filter(|job| job.is_urgent()))
                .any(|job| Some(job.process) == image.id());
            if !is_stopped && self.exits.admit(image, &self.workers, applied.state) {
                self.waiting.retain(|job| Some(job.process) != image.id() || job.request.is_some());
            }
        }
        for job in std::mem::take(&mut self.waiting) {
            let is_overdue = job.reason == GraphReason::End && self.exits.is_overdue(job.process);
            if is_overdue && self.exits.skip(job.process, applied.state) {
                self.release_exit(job.process, applied.images);
            } else if is_overdue && self.stop.is_none() {
                self.begin(job, applied);
            } else {
                self.waiting.push_back(job);
            }
        }
    }

    fn release_exit(&mut self, process: ProcessId, images: &[Image]) {
        if self.exits.held(process).is_some() {
            self.planner.histories.get_mut(&process).into_iter().for_each(|it| it.has_ended = true);
            self.exits.release(process, images);
        }
    }

    fn plan(&mut self, applied: &mut Applied<'_>) -> Duration {
        let images = running(applied.images).filter(|it| !self.exits.has(it.0));
        let plan = self.planner.plan(images, applied.state.timeline.now());
        self.waiting.extend(plan.due);
        if let Some(process) = plan.grown.filter(|_| !self.needs_processes())
            && self.building.len() < 2
            && self
                .building
                .iter()
                .all(|it| (it.process, it.reason) == (process, GraphReason::Growth))
        {
            self.begin(Job::new(process, GraphReason::Growth), applied);
        }
        plan.longest_sleep
    }

    fn begin(&mut self, job: Job, applied: &mut Applied<'_>) {
        let hold =
            find_alive(job.process, applied.images).context("it has ended").and_then(|image| {
                job.progress.report("stopping the program")?;
                self.planner.history(job.process, image);
                let held = self.exits.held(job.process);
                ensure!(held.is_some() || !self.exits.has(job.process), "it is exiting");
                let blocks =
                    if self.sample_bytes.is_none() { image.live().count as usize } else { 0 };
                self.workers.copy(recorded(image), held, blocks, job.haste, job.progress.clone())
            });
        match hold.map(Some) {
            Ok(hold) => self.stop = Some(Stop { job, hold, unlisted: None, inventory: None }),
            Err(error) => self.conclude(job, Err(error), applied),
        }
    }

    /// The process is stopped, and all its events have been applied.
    fn on_stopped(&mut self, nodes: Vec<Node>, applied: &mut Applied<'_>) {
        let Some(stop) = &mut self.stop else { return };
        let takes_snapshot = stop.job.request.as_ref().is_some_and(|it| it.snapshot.is_none());
        let pages =
            takes_snapshot.then(|| applied.meter.request_all(applied.images, applied.state));
        stop.unlisted = Some((nodes, pages.unwrap_or_default()));
        self.list_blocks(applied);
    }

    /// Lists the blocks of the stopped process and releases it, unless it still waits for pages.
    fn list_blocks(&mut self, applied: &mut Applied<'_>) {
        let Some(Stop { job, hold, unlisted, inventory }) = &mut self.stop else { return };
        let Some((nodes, pages)) = unlisted.take_if(|it| applied.meter.are_settled(&it.1)) else {
            return;
        };
        let _hold = hold.take();
        let Some(image) = find_alive(job.process, applied.images) else {
            return job.progress.cancel();
        };
        let is_late = self.planner.attached || image.hello.forked;
        let history = self.planner.history(job.process, image);
        let is_largest = history.note_graph(image.live().bytes);
        match job.reason {
            GraphReason::Growth if !is_largest => return job.progress.cancel(),
            GraphReason::Growth => self.building.iter().for_each(|older| older.progress.cancel()),
            _ => {}
        }
        let time = match job.request.as_mut().filter(|request| request.snapshot.is_none()) {
            Some(request) => {
                let snapshot = applied.take_snapshot(request.name.take(), &pages);
                request.snapshot.insert(snapshot).time
            }
            None => applied.split_bucket(),
        };
        let older = is_late.then(|| history.older_origin(job.process, &mut applied.state.interner));
        *inventory = contain(|| {
            inventory::take(
                applied.images,
                job.process,
                time,
                job.reason,
                nodes,
                &applied.state.interner,
            )
        })
        .unwrap_or(None)
        .map(|inventory| Inventory {
            older,
            sample_bytes: self.sample_bytes,
            ..inventory
        });
    }

    /// The process runs again, or could not be stopped.
    fn build(&mut self, copied: Copied, overtime: Option<Overtime>, applied: &mut Applied<'_>) {
        let Some(Stop { mut job, inventory, .. }) = self.stop.take() else { return };
        job.is_on_disk = copied.as_ref().is_ok_and(|(copy, _)| copy.memory.is_on_disk());
        if let Some(history) = self.planner.histories.get_mut(&job.process) {
            let pause = copied.as_ref().map_or(Duration::ZERO, |(_, pause)| *pause);
            history.resumed(applied.state.timeline.now(), pause);
        }
        let Some(inventory) = inventory else {
            return self.conclude(
                job,
                Err(copied.err().unwrap_or(anyhow!("it has ended"))),
                applied,
            );
        };
        if job.reason == GraphReason::End {
            self.release_exit(job.process, applied.images);
        }
        match self.workers.build(copied, inventory, overtime, job.progress.clone()) {
            Ok(()) => self.building.push_back(job),
            Err(error) => self.conclude(job, Err(error), applied),
        }
    }

    fn conclude(&mut self, job: Job, graph: Result<BuiltGraph>, applied: &mut Applied<'_>) {
        if job.reason == GraphReason::End {
            self.release_exit(job.process, applied.images);
        }
        // A failure is not worth reporting if the process has ended, unless it has waited for this.
        let matters =
            find_alive(job.process, applied.images).is_some() || job.reason == GraphReason::End;
        let (failure, is_cancelled) =
            (graph.as_ref().err().map(|it| format!("{it:#}")), job.progress.is_cancelled());
        if let Ok(mut built) = graph {
            built.graph.info.snapshot =
                job.request.as_ref().and_then(|it| Some(it.snapshot.as_ref()?.time));
            self.caveat.take().inspect(|&text| applied.state.notify(Notice::Warning(text.into())));
            if let Some(history) = self.planner.histories.get_mut(&job.process)
                && (job.is_on_disk || job.is_urgent())
            {
                let text = history.warning_of_pause(Time(built.graph.info.pause_nanos));
                text.into_iter().for_each(|text| applied.state.notify(Notice::Warning(text)));
            }
            applied.state.interner.write(built.into_records().collect());
        }
        if let Some(history) = self.planner.histories.get_mut(&job.process) {
            history.concluded(job.reason, failure.is_some() && !is_cancelled);
            let cause =
                failure.as_ref().filter(|_| job.request.is_none() && matters && !is_cancelled);
            let warning = cause.and_then(|cause| history.warning(cause));
            warning.into_iter().for_each(|text| applied.state.notify(Notice::Warning(text)));
        }
        if let Some(mut request) = job.request.filter(|_| !is_cancelled || !matters) {
            request.note(failure, matters);
            self.queue_next(request, applied.state);
        }
    }

    /// Whether a process is stopped, or is yet to be.
    pub fn needs_processes(&self) -> bool {
        self.stop.is_some() || !self.waiting.is_empty() || !self.exits.measuring.is_empty()
    }

    /// Gives up the graphs that are being taken or built.
    pub fn cancel_begun(&self) {
        self.begun().for_each(|job| job.progress.cancel());
    }

    pub fn is_busy(&self) -> bool {
        self.needs_processes() || !self.building.is_empty()
    }

    /// The recording is to stop while processes still run. True once it may.
    pub fn wind_down(&mut self) -> bool {
        let was_planned =
            std::mem::replace(&mut self.planner.winding_down, true) || !self.automatic;
        was_planned && !self.needs_processes()
    }

    /// Waits for the graphs that are being built. No process can be stopped any more.
    pub fn finish(mut self, applied: &mut Applied<'_>) {
        self.automatic = false;
        self.stop.iter_mut().for_each(|stop| stop.hold = None);
        while self.is_busy() {
            let event = self.workers.events.recv_timeout(LONG_SLEEP);
            self.update(event.into_iter().collect(), applied);
        }
    }
}
