//! Stops processes to look into them: on request, as they grow, and as they exit.
//!
//! ```text
//! stopper thread   stop all threads -> copy memory ---------------> resume
//! recording loop                    -> drain rings, list blocks -^         -> write the graph
//! grapher thread                                                   make it -^
//! ```
//!
//! One process is stopped at a time, and none while a graph is being made, so there is one copy at
//! most. One exception is a heap that has outgrown the graph in the making, which is then cancelled.
//! The other is the first process, if it has waited long at its exit.

mod asked;
mod exits;
mod inventory;
mod subject;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use asked::Asked;
use crossbeam_channel::Sender;
use exits::Exits;
use hashbrown::HashMap;
use subject::Subject;

use super::Books;
use super::image::Image;
use super::merge::advance;
use super::{Options, Remote};
use crate::graph::{
    BuiltGraph, Copied, Inventory, Progress, RecordedProcess, WorkerEvent, Workers,
};
use crate::process::arch;
use crate::process::tracer::Target;
use crate::session::control::Call;
use crate::system::panics::contain;
use crate::trace::{Amount, GraphReason, Node, Notice, ProcessId, Record, Time};

/// The loop's longest nap with `--graph`: while a heap is near its next graph, and otherwise.
const WATCHFUL_NAP: Duration = Duration::from_millis(1);
const CALM_NAP: Duration = Duration::from_millis(10);

pub struct Inspections {
    /// Graphs are taken without being asked for.
    automatic: bool,
    period: Option<Time>,
    attached: bool,
    sample_bytes: Option<u64>,
    winding_down: bool,
    /// Until the first graph has put it into the trace.
    caveat: Option<&'static str>,
    subjects: HashMap<ProcessId, Subject>,
    waiting: VecDeque<Order>,
    stop: Option<Stop>,
    /// With the grapher, oldest first.
    making: VecDeque<Order>,
    /// The processes of `stop` and `making`, as the sink knows them.
    announced: Vec<ProcessId>,
    exits: Exits,
    root_pid: u32,
    workers: Workers,
}

struct Order {
    process: ProcessId,
    reason: GraphReason,
    progress: Arc<Progress>,
    asked: Option<Asked>,
}

struct Stop {
    order: Order,
    /// The process stays stopped until this is dropped.
    hold: Option<Sender<()>>,
    inventory: Option<Inventory>,
}

impl Order {
    fn new(process: ProcessId, reason: GraphReason, asked: Option<Asked>) -> Self {
        Self { process, reason, progress: Arc::default(), asked }
    }
}

/// The images that are in the trace and whose events are still read.
fn running(images: &[Image]) -> impl Iterator<Item = (ProcessId, &Image)> {
    let running = images.iter().filter(|image| image.is_running());
    running.filter_map(|image| Some((image.tracker.as_ref()?.heap.process, image)))
}

/// Unlike [`running`], this asks the kernel, so it also knows what has happened since the pass.
fn place_of(process: ProcessId, images: &[Image]) -> Option<usize> {
    images.iter().position(|image| {
        image.tracker.as_ref().is_some_and(|tracker| tracker.heap.process == process)
            && image.is_running()
            && !image.watch.has_ended()
            && !image.memory.is_unmapped()
    })
}

fn recorded(image: &Image) -> RecordedProcess {
    let target = Target { pid: image.watch.pid, resume_code: image.memory.resume_code() };
    RecordedProcess { target, header: image.memory.shared_header() }
}

impl Inspections {
    pub fn new(options: &Options, root_pid: u32, remote: Arc<Remote>) -> Self {
        Self {
            automatic: options.graph,
            period: options.graph_every.map(Time::from),
            attached: options.attached,
            sample_bytes: options.sample_bytes,
            winding_down: false,
            caveat: arch::CAVEAT,
            subjects: HashMap::new(),
            waiting: VecDeque::new(),
            stop: None,
            making: VecDeque::new(),
            announced: Vec::new(),
            exits: Exits::default(),
            root_pid,
            workers: Workers::new(move || remote.wake(), options.graph || root_pid == 1),
        }
    }

    /// Takes a snapshot with a graph of process `pid`; or of each, if that is none of them.
    pub fn ask(
        &mut self,
        call: Call,
        name: Option<String>,
        pid: u32,
        images: &mut [Image],
        books: &mut Books,
    ) {
        if let Some(image) = images.iter_mut().find(|it| it.watch.pid == pid && it.is_running()) {
            image.tracker(books);
        }
        let is_one = running(images).any(|(_, image)| image.watch.pid == pid);
        let wanted = running(images).filter(|(_, image)| !is_one || image.watch.pid == pid);
        self.go_on(Asked::new(call, name, wanted.map(|(process, _)| process).collect()), books);
    }

    fn go_on(&mut self, mut asked: Asked, books: &Books) {
        match asked.next_process() {
            Some(process) => {
                self.waiting.push_back(Order::new(process, GraphReason::Requested, Some(asked)));
            }
            None => asked.answer(books),
        }
    }

    /// To be taken before a pass and given to [`Self::follow`] after it. By then, all events of a
    /// process that has stopped are in the books.
    pub fn news(&self) -> Vec<WorkerEvent> {
        self.workers.events.try_iter().collect()
    }

    /// Returns how long the loop may sleep.
    pub fn follow(
        &mut self,
        news: Vec<WorkerEvent>,
        images: &mut [Image],
        books: &mut Books,
    ) -> Duration {
        news.into_iter().for_each(|news| self.hear(news, images, books));
        let stopped = self.stop.iter().map(|stop| &stop.order);
        for order in self.waiting.iter().chain(stopped).chain(&self.making) {
            order.asked.iter().for_each(|asked| asked.keep_in_touch(&order.progress));
        }
        self.answer_exits(images, books);
        self.end_overdue_exits(images, books);
        let nap = if self.automatic { self.plan(images, books) } else { Duration::MAX };
        while self.stop.is_none()
            && self.making.is_empty()
            && let Some(order) = self.waiting.pop_front()
        {
            self.begin(order, images, books);
        }
        let begun = self.making.iter().chain(self.stop.iter().map(|stop| &stop.order));
        let begun = Vec::from_iter(begun.map(|order| order.process));
        if begun != self.announced {
            books.catalog.sink.expect_graphs(begun.clone());
            self.announced = begun;
        }
        if !self.is_busy() && self.subjects.len() > running(images).count() {
            let is_over =
                |&process: &ProcessId, _: &mut _| running(images).all(|it| it.0 != process);
            self.subjects.extract_if(is_over).for_each(|(process, _)| self.workers.forget(process));
        }
        nap
    }

    /// Orders the graphs that are due.
    fn plan(&mut self, images: &mut [Image], books: &mut Books) -> Duration {
        let (now, mut nap, mut growing) = (books.timeline.now(), CALM_NAP, None);
        for (process, image) in running(images).filter(|it| !self.exits.has(it.0)) {
            let subject =
                self.subjects.entry(process).or_insert_with(|| Subject::new(image, self.attached));
            let live = image.tracker.as_ref().map_or(Amount::ZERO, |tracker| tracker.heap.live());
            if subject.is_rising(live.bytes) {
                nap = WATCHFUL_NAP;
            }
            let reason = if subject.has_ended {
                None
            } else if self.winding_down {
                subject.has_ended = true;
                Some(GraphReason::End)
            } else if self.period.is_some_and(|period| subject.take_turn(period, now)) {
                Some(GraphReason::Period)
            } else {
                growing = growing.or(subject.has_grown(live, now).then_some(process));
                None
            };
            self.waiting.extend(reason.map(|reason| Order::new(process, reason, None)));
        }
        if let Some(process) = growing.filter(|_| self.stop.is_none() && self.waiting.is_empty())
            && self.making.len() < 2
            && self
                .making
                .iter()
                .all(|it| (it.process, it.reason) == (process, GraphReason::Growth))
        {
            self.begin(Order::new(process, GraphReason::Growth, None), images, books);
        }
        nap
    }

    fn begin(&mut self, order: Order, images: &mut [Image], books: &mut Books) {
        let started =
            place_of(order.process, images).ok_or(anyhow!("it has ended")).and_then(|place| {
                order.progress.report("stopping the program")?;
                let image = &images[place];
                self.subjects
                    .entry(order.process)
                    .or_insert_with(|| Subject::new(image, self.attached));
                let held = self.exits.held(order.process);
                ensure!(held.is_some() || !self.exits.has(order.process), "it is exiting");
                // A peak does not wait.
                let has_time = matches!(order.reason, GraphReason::Requested | GraphReason::Period);
                let tracker = image.tracker.as_ref().filter(|_| self.sample_bytes.is_none());
                let blocks =
                    has_time.then(|| tracker.map_or(0, |it| it.heap.live().count as usize));
                self.workers.copy(recorded(image), held, blocks, order.progress.clone())
            });
        match started {
            Ok(hold) => self.stop = Some(Stop { order, hold: Some(hold), inventory: None }),
            Err(error) => self.conclude(order, Err(error), images, books),
        }
    }

    fn hear(&mut self, news: WorkerEvent, images: &mut [Image], books: &mut Books) {
        match news {
            WorkerEvent::Stopped(nodes) => self.take_stock(nodes, images, books),
            WorkerEvent::Resumed(copied) => {
                let Some(Stop { order, inventory, .. }) = self.stop.take() else { return };
                if let Some(subject) = self.subjects.get_mut(&order.process) {
                    let pause = copied.as_ref().map_or(Duration::ZERO, |(_, pause)| *pause);
                    subject.resumed(books.timeline.now(), pause);
                }
                self.hand_over(order, copied, inventory, images, books);
            }
            WorkerEvent::Exited(process, held) => self.take_exit(process, held, images, books),
            WorkerEvent::Built(graph) => {
                let Some(order) = self.making.pop_front() else { return };
                self.conclude(order, graph, images, books);
            }
        }
    }

    /// The process is stopped, and all its events are in the books.
    fn take_stock(&mut self, nodes: Vec<Node>, images: &mut [Image], books: &mut Books) {
        let Some(Stop { order, hold, inventory }) = &mut self.stop else { return };
        let _hold = hold.take();
        let (Some(place), Some(subject)) =
            (place_of(order.process, images), self.subjects.get_mut(&order.process))
        else {
            return order.progress.cancel();
        };
        let live = images[place].tracker.as_ref().map_or(0, |tracker| tracker.heap.live().bytes);
        if !subject.note_graph(live) && order.reason == GraphReason::Growth {
            return order.progress.cancel();
        }
        if order.reason == GraphReason::Growth {
            self.making.iter().for_each(|outgrown| outgrown.progress.cancel());
        }
        let time = match order.asked.as_mut().and_then(|asked| asked.mark(images, books)) {
            Some(time) => time,
            None => {
                let time = books.timeline.split();
                advance(images, time, books);
                time
            }
        };
        let is_late = self.attached || images[place].hello.forked;
        let older = is_late.then(|| subject.older_origin(order.process, &mut books.catalog));
        *inventory = contain(|| inventory::take(images, place, time, order.reason, nodes))
            .unwrap_or(None)
            .map(|inventory| Inventory { older, sample_bytes: self.sample_bytes, ..inventory });
    }

    fn hand_over(
        &mut self,
        order: Order,
        copied: Copied,
        inventory: Option<Inventory>,
        images: &mut [Image],
        books: &mut Books,
    ) {
        let Some(inventory) = inventory else {
            let error = copied.err().unwrap_or(anyhow!("it has ended"));
            return self.conclude(order, Err(error), images, books);
        };
        self.end_pause(&order, images);
        match self.workers.build(copied, inventory, order.progress.clone()) {
            Ok(()) => self.making.push_back(order),
            Err(error) => self.conclude(order, Err(error), images, books),
        }
    }

    fn conclude(
        &mut self,
        order: Order,
        graph: Result<BuiltGraph>,
        images: &mut [Image],
        books: &mut Books,
    ) {
        self.end_pause(&order, images);
        // A failure needs no word if the process has ended, unless it has waited for this.
        let image = place_of(order.process, images).map(|place| &images[place]);
        let matters = image.is_some() || order.reason == GraphReason::End;
        let mut subject = self.subjects.get_mut(&order.process);
        let failure = match graph {
            Ok(mut made) => {
                made.graph.info.snapshot = order.asked.as_ref().and_then(Asked::snapshot_time);
                if let Some(caveat) = self.caveat.take() {
                    books.catalog.sink.write(Record::Notice(Notice::Warning(caveat.into())));
                }
                books.catalog.write(made.into_records().collect());
                None
            }
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(subject) = &mut subject {
            subject.concluded(order.reason, failure.is_some() && !order.progress.is_cancelled());
        }
        match (order.asked, failure, subject) {
            (Some(mut asked), failure, _) => {
                asked.note(failure, matters);
                if !order.progress.is_cancelled() || !matters {
                    self.go_on(asked, books);
                }
            }
            (None, Some(cause), Some(subject)) if matters && !order.progress.is_cancelled() => {
                let warning = subject.warning(&cause).map(Notice::Warning);
                warning.into_iter().for_each(|it| books.catalog.sink.write(Record::Notice(it)));
            }
            _ => {}
        }
    }

    /// Whether a process is stopped, or is yet to be.
    pub fn needs_processes(&self) -> bool {
        self.stop.is_some() || !self.waiting.is_empty()
    }

    fn is_busy(&self) -> bool {
        self.needs_processes() || !self.making.is_empty()
    }

    /// The recording is to stop while processes still run. True once it may.
    pub fn wind_down(&mut self) -> bool {
        let was_planned = std::mem::replace(&mut self.winding_down, true) || !self.automatic;
        was_planned && !self.needs_processes()
    }

    /// Waits for the graphs that are being made. No process can be stopped any more.
    pub fn finish(mut self, books: &mut Books) {
        self.automatic = false;
        self.stop.iter_mut().for_each(|stop| stop.hold = None);
        while self.is_busy() {
            let news = self.workers.events.recv_timeout(CALM_NAP);
            self.follow(news.into_iter().collect(), &mut [], books);
        }
    }
}
