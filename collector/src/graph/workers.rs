//! The threads that stop a process, copy it and build its graph, while the recording goes on.
//!
//! ```text
//! stopper thread   stop all threads -> copy memory ----------------> resume
//! recording              Stopped -> list the live blocks -^          Resumed      Built -> write it
//! builder thread                                                       -> build -^
//! ```

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use heaptrace_shared::layout::{Header, exit_stop};
use nix::libc;

use super::builder::{Builder, BuiltGraph};
use super::copy::{Copied, ProcessCopy};
use super::haste::{Haste, Overtime};
use super::inventory::Inventory;
use super::memory_copy::MemoryCopy;
use super::progress::Progress;
use crate::allocators::read_ahead;
use crate::process::cgroup::{free_bytes, has_memory_limit};
use crate::process::tracer::{Pause, Target, Tracer};
use crate::system::panics::contain;
use crate::system::spill;
use crate::trace::{Node, ProcessId};

/// For how long a process stays stopped while the copy or the recording makes no progress.
pub const STALL_LIMIT: Duration = Duration::from_secs(3);
/// The same for process 1, which stays stopped while the trace is finished.
const INIT_STALL_LIMIT: Duration = Duration::from_secs(10);

pub struct RecordedProcess {
    pub target: Target,
    /// Of the memory that it shares with the collector.
    pub header: Arc<dyn AsRef<Header> + Send + Sync>,
}

pub enum WorkerEvent {
    /// With an empty list for the live blocks.
    Stopped(Vec<Node>),
    /// Follows every attempt to stop. With an overtime, the process has not resumed yet.
    Resumed(Box<Copied>, Option<Overtime>),
    Built(Result<BuiltGraph>),
    /// Follows every call of [`Workers::watch_exit`].
    Exited(ProcessId, Result<HeldExit>),
}

/// Sends an event to the recording, and wakes it.
type Notify = Arc<dyn Fn(WorkerEvent) + Send + Sync>;
type BuilderJob = Box<dyn FnOnce(&mut Builder) + Send>;

/// A process that stays stopped at the end of its exit until this is dropped.
pub struct HeldExit(Sender<CopyJob>);

pub struct Workers {
    pub events: Receiver<WorkerEvent>,
    notify: Notify,
    /// `None` until the first graph.
    builder: Option<Sender<BuilderJob>>,
    spare: SpareTracer,
}

/// A tracer that is started ahead, as a peak or an exit does not wait. `None` if none is wanted.
///
/// Under a memory limit it also shields the program. The kernel counts the process that it has
/// killed as gone a moment before its pages are free, and may kill a second one then. The tracer
/// has the collector's high OOM score, so it is that second one.
#[derive(Clone)]
struct SpareTracer(Option<Arc<Mutex<Option<Tracer>>>>);

impl SpareTracer {
    fn take(&self) -> Result<Tracer> {
        let spare = self.0.as_ref().and_then(|it| it.lock().ok()?.take());
        spare.filter(Tracer::is_alive).map_or_else(Tracer::start, Ok)
    }

    fn refill(&self) {
        if let Some(Ok(mut spare)) = self.0.as_ref().map(|it| it.lock())
            && spare.is_none()
        {
            *spare = Tracer::start().ok();
        }
    }
}

impl RecordedProcess {
    fn header(&self) -> &Header {
        (*self.header).as_ref()
    }

    /// It changes for as long as the recording is at work.
    fn heartbeat(&self) -> u32 {
        self.header().heartbeat.load(Relaxed)
    }
}

/// What it takes to copy a process once that has stopped.
struct CopyJob {
    notify: Notify,
    process: RecordedProcess,
    /// About how many it has.
    blocks: usize,
    haste: Haste,
    progress: Arc<Progress>,
    /// Closes when the recording has listed the live blocks.
    listing: Receiver<()>,
}

impl CopyJob {
    fn run(
        &self,
        pause: &Pause,
        prepared: Option<MemoryCopy>,
        nodes: Vec<Node>,
    ) -> Result<ProcessCopy> {
        self.progress.limit_pause(self.haste.longest_pause());
        let nodes = if nodes.capacity() == 0 { self.empty_list()? } else { nodes };
        (self.notify)(WorkerEvent::Stopped(nodes));
        let log = self.process.header().mapping_log.load(Relaxed);
        let take =
            || contain(|| ProcessCopy::take(pause.threads.clone(), log, prepared, &self.progress))?;
        let copy = pause.hold_during(STALL_LIMIT, || self.progress.reports(), take);
        pause.hold_during(STALL_LIMIT, || self.process.heartbeat(), || _ = self.listing.recv());
        pause.confirm().and(copy)
    }

    /// Room for the list of blocks. It is taken before the copy's, which gets what memory is left.
    fn empty_list(&self) -> Result<Vec<Node>> {
        let room = self.blocks + self.blocks / 4;
        spill::ensure_room(room * size_of::<Node>())?;
        let mut nodes = Vec::with_capacity(room);
        if !spill::is_on_disk(&nodes) {
            // Not zeros, which would leave the pages untouched.
            nodes.resize(self.blocks, Node { size: 1, ..Node::default() });
            nodes.clear();
        }
        Ok(nodes)
    }

    /// Has the kernel supply the pages for the list and for the copy, which shortens the pause.
    fn prepare(&self) -> (Option<MemoryCopy>, Vec<Node>) {
        let (pid, nodes) = (self.process.target.pid, self.empty_list().unwrap_or_default());
        (contain(|| MemoryCopy::prepare(pid, &self.progress)).ok().and_then(Result::ok), nodes)
    }

    fn stop_and_run(&self, spare: &SpareTracer) {
        let _scope = spill::enter(free_bytes);
        let target = self.process.target;
        _ = contain(|| read_ahead(target.pid));
        let (prepared, nodes) =
            if self.haste == Haste::None { self.prepare() } else { Default::default() };
        let stopped = spare.take().and_then(|tracer| {
            let began = Instant::now();
            let pause = tracer.stop(target)?;
            Ok((self.run(&pause, prepared, nodes)?, pause, began))
        });
        let resumed =
            |copied, overtime| (self.notify)(WorkerEvent::Resumed(Box::new(copied), overtime));
        match stopped {
            Ok((copy, pause, began)) if self.haste == Haste::NearLimit => {
                Overtime::hold(pause, began, |it| resumed(Ok((copy, began.elapsed())), Some(it)));
            }
            Ok((copy, pause, began)) => {
                let copied = Ok((copy, began.elapsed()));
                drop(pause);
                resumed(copied, None);
            }
            Err(error) => resumed(Err(error), None),
        }
    }
}

impl Workers {
    /// `wake` is called after each event.
    pub fn new(wake: impl Fn() + Send + Sync + 'static, expects_stops: bool) -> Self {
        let (sender, events) = unbounded();
        let notify = Arc::new(move |event| {
            _ = sender.send(event);
            wake();
        });
        let spare = SpareTracer((expects_stops || has_memory_limit()).then(Arc::default));
        spare.refill();
        Self { events, notify, builder: None, spare }
    }

    /// Copies a process, which it stops unless that is `held` at its exit. The process resumes once
    /// it has been copied and the result is dropped. `blocks` is about how many it has.
    pub fn copy(
        &self,
        process: RecordedProcess,
        held: Option<&HeldExit>,
        blocks: usize,
        haste: Haste,
        progress: Arc<Progress>,
    ) -> Result<Sender<()>> {
        let ((hold, listing), spare) = (bounded(0), self.spare.clone());
        let job =
            CopyJob { notify: self.notify.clone(), process, blocks, haste, progress, listing };
        if let Some(held) = held {
            return held.0.send(job).ok().context("it has ended").map(|()| hold);
        }
        spawn("stopper", move || {
            job.stop_and_run(&spare);
            spare.refill();
        })?;
        Ok(hold)
    }

    /// Answers a process that asks to be stopped as its exit ends.
    pub fn watch_exit(&self, id: ProcessId, process: RecordedProcess) -> Result<()> {
        let (notify, spare, target) = (self.notify.clone(), self.spare.clone(), process.target);
        let limit = if target.pid == 1 { INIT_STALL_LIMIT } else { STALL_LIMIT };
        spawn("exit", move || {
            let let_go = || {
                process.header().answer_exit_stop(exit_stop::ARRANGED);
                spare.refill();
            };
            let pause = match spare.take().and_then(|tracer| tracer.stop_at_exit(target, let_go)) {
                Ok(pause) => pause,
                Err(error) => {
                    process.header().answer_exit_stop(exit_stop::DECLINED);
                    return notify(WorkerEvent::Exited(id, Err(error)));
                }
            };
            let (held, jobs) = unbounded();
            notify(WorkerEvent::Exited(id, Ok(HeldExit(held))));
            let began = Instant::now();
            while let Ok(job) = pause.hold_during(limit, || process.heartbeat(), || jobs.recv()) {
                let _scope = spill::enter(free_bytes);
                let copy = job.run(&pause, None, Vec::new());
                notify(WorkerEvent::Resumed(copy.map(|copy| (copy, began.elapsed())).into(), None));
            }
        })
    }

    pub fn build(
        &mut self,
        copied: Copied,
        inventory: Inventory,
        overtime: Option<Overtime>,
        progress: Arc<Progress>,
    ) -> Result<()> {
        if self.builder.is_none() {
            let (sender, jobs) = unbounded::<BuilderJob>();
            // Otherwise our own `malloc` learns to keep large blocks, and one graph's garbage adds
            // to the next.
            // SAFETY: the call has no preconditions.
            unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20) };
            spawn("graphs", move || {
                let mut builder = Builder::default();
                jobs.iter().for_each(|job| job(&mut builder));
            })?;
            self.builder = Some(sender);
        }
        let notify = self.notify.clone();
        self.send(move |builder| {
            let _scope = spill::enter(free_bytes);
            let mut built = builder.build(copied, inventory, &progress);
            if let (Some(pause), Ok(built)) = (overtime.and_then(Overtime::end), &mut built) {
                built.graph.info.pause_nanos = pause.as_nanos() as u64;
            }
            notify(WorkerEvent::Built(built));
        });
        Ok(())
    }

    /// The process has ended.
    pub fn forget(&self, process: ProcessId) {
        self.send(move |builder| _ = builder.ids.remove(&process));
    }

    fn send(&self, job: impl FnOnce(&mut Builder) + Send + 'static) {
        _ = self.builder.as_ref().map(|jobs| jobs.send(Box::new(job)));
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).context("can't start a thread")
}
