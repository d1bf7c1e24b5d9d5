//! The threads that do an inspection's slow work, so that the loop goes on draining rings.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use heaptrace_shared::layout::exit_stop;

use crate::graph::copy::ProcessCopy;
use crate::graph::memory_copy::MemoryCopy;
use crate::graph::progress::Progress;
use crate::graph::room::Room;
use crate::graph::{Grapher, Inventory, MadeGraph};
use crate::process::cgroup::has_memory_limit;
use crate::process::tracer::{Pause, Target, Tracer};
use crate::record::Remote;
use crate::record::image::Image;
use crate::record::memory::SharedHeader;
use crate::system::panics::contain;
use crate::trace::{Node, ProcessId};

/// For how long a process stays stopped while the copy or the recording loop makes no progress.
const PATIENCE: Duration = Duration::from_secs(3);
/// The same for process 1, which stays stopped while the trace is finished.
const INIT_PATIENCE: Duration = Duration::from_secs(10);

/// A copy, and for how long its process was stopped.
pub type Copied = Result<(ProcessCopy, Duration)>;

pub enum News {
    /// With an empty list for the live blocks.
    Stopped(Vec<Node>),
    /// Follows every attempt to stop.
    Resumed(Copied),
    Made(Result<MadeGraph>),
    /// Follows every call of [`Workers::watch_exit`].
    Exited(ProcessId, Result<HeldExit>),
}

type Job = Box<dyn FnOnce(&mut Grapher) + Send>;
type PauseWork = Box<dyn FnOnce(&Pause) + Send>;

/// A process that stays stopped at the end of its exit until this is dropped.
pub struct HeldExit(Sender<PauseWork>);

pub struct Workers {
    pub news: Receiver<News>,
    messenger: Messenger,
    /// `None` until the first graph.
    jobs: Option<Sender<Job>>,
    spare: Spare,
}

#[derive(Clone)]
struct Messenger(Sender<News>, Arc<Remote>);

impl Messenger {
    fn tell(&self, news: News) {
        _ = self.0.send(news);
        self.1.wake();
    }
}

/// A tracer that is started ahead, as a peak or an exit does not wait. `None` if none is wanted.
///
/// Under a memory limit it also shields the program. The kernel counts a victim as gone a moment
/// before its pages are free, and may kill a second one then. This has the collector's score.
#[derive(Clone)]
struct Spare(Option<Arc<Mutex<Option<Tracer>>>>);

impl Spare {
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

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).context("can't start a thread")
}

fn target(image: &Image) -> Target {
    Target { pid: image.watch.pid, resume_code: image.memory.resume_code() }
}

/// What it takes to copy a process once that has stopped.
struct Copier {
    messenger: Messenger,
    header: Arc<SharedHeader>,
    progress: Arc<Progress>,
    /// Ends when the recording loop has listed the live blocks.
    listing: Receiver<()>,
}

impl Copier {
    fn copy(&self, pause: &Pause, room: Option<Room>, nodes: Vec<Node>) -> Result<ProcessCopy> {
        self.messenger.tell(News::Stopped(nodes));
        let take = || contain(|| ProcessCopy::take(pause.threads.clone(), room, &self.progress))?;
        let copy = pause.hold_during(PATIENCE, || self.progress.reports(), take);
        pause.hold_during(PATIENCE, || self.header.heartbeat(), || _ = self.listing.recv());
        pause.confirm().and(copy)
    }
}

impl Workers {
    pub fn new(remote: Arc<Remote>, expects_stops: bool) -> Self {
        let (sender, news) = unbounded();
        let spare = Spare((expects_stops || has_memory_limit()).then(Arc::default));
        spare.refill();
        Self { news, messenger: Messenger(sender, remote), jobs: None, spare }
    }

    fn copier(&self, image: &Image, progress: Arc<Progress>) -> (Copier, Sender<()>) {
        let (hold, listing) = bounded(0);
        let (messenger, header) = (self.messenger.clone(), image.memory.shared_header());
        (Copier { messenger, header, progress, listing }, hold)
    }

    /// The process resumes once it has been copied and the result is dropped. If there is time to
    /// prepare, which shortens the pause, `blocks` is about how many it has.
    pub fn stop(
        &self,
        image: &Image,
        blocks: Option<usize>,
        progress: Arc<Progress>,
    ) -> Result<Sender<()>> {
        let ((copier, hold), target) = (self.copier(image, progress), target(image));
        let spare = self.spare.clone();
        spawn("stopper", move || {
            let room = blocks.and_then(|_| {
                contain(|| MemoryCopy::make_room(target.pid, &copier.progress)).ok()?.ok()
            });
            let count = blocks.unwrap_or(0);
            let mut nodes = Vec::with_capacity(count + count / 4);
            // Not zeros, which would leave the pages untouched.
            nodes.resize(count, Node { size: 1, ..Node::default() });
            nodes.clear();
            let copied = spare.take().and_then(|tracer| {
                let began = Instant::now();
                let pause = tracer.stop(target)?;
                Ok((copier.copy(&pause, room, nodes)?, began.elapsed()))
            });
            copier.messenger.tell(News::Resumed(copied));
            spare.refill();
        })?;
        Ok(hold)
    }

    /// Like [`Self::stop`], for a process that is held at its exit.
    pub fn copy_at_exit(
        &self,
        held: &HeldExit,
        image: &Image,
        progress: Arc<Progress>,
    ) -> Result<Sender<()>> {
        let (copier, hold) = self.copier(image, progress);
        let work = move |pause: &Pause| {
            let began = Instant::now();
            let copy = copier.copy(pause, None, Vec::new());
            copier.messenger.tell(News::Resumed(copy.map(|copy| (copy, began.elapsed()))));
        };
        held.0.send(Box::new(work)).ok().context("it has ended")?;
        Ok(hold)
    }

    /// Answers a process that asks to be stopped as its exit ends.
    pub fn watch_exit(&self, process: ProcessId, image: &Image) -> Result<()> {
        let (messenger, spare, target) =
            (self.messenger.clone(), self.spare.clone(), target(image));
        let header = image.memory.shared_header();
        let patience = if target.pid == 1 { INIT_PATIENCE } else { PATIENCE };
        spawn("exit", move || {
            let let_go = || {
                header.get().answer_exit_stop(exit_stop::ARRANGED);
                spare.refill();
            };
            let pause = match spare.take().and_then(|tracer| tracer.stop_at_exit(target, let_go)) {
                Ok(pause) => pause,
                Err(error) => {
                    header.get().answer_exit_stop(exit_stop::DECLINED);
                    return messenger.tell(News::Exited(process, Err(error)));
                }
            };
            let (held, work) = unbounded();
            messenger.tell(News::Exited(process, Ok(HeldExit(held))));
            while let Ok(work) = pause.hold_during(patience, || header.heartbeat(), || work.recv())
            {
                work(&pause);
            }
        })
    }

    pub fn make(
        &mut self,
        copied: Copied,
        inventory: Inventory,
        progress: Arc<Progress>,
    ) -> Result<()> {
        if self.jobs.is_none() {
            let (jobs, to_do) = unbounded::<Job>();
            // Otherwise glibc learns to keep large blocks, and one graph's garbage adds to the next.
            // SAFETY: the call has no preconditions.
            unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20) };
            spawn("graphs", move || {
                let mut grapher = Grapher::default();
                to_do.iter().for_each(|job| job(&mut grapher));
            })?;
            self.jobs = Some(jobs);
        }
        let messenger = self.messenger.clone();
        self.send(Box::new(move |grapher| {
            messenger.tell(News::Made(grapher.make(copied, inventory, &progress)));
        }));
        Ok(())
    }

    pub fn forget(&self, process: ProcessId) {
        self.send(Box::new(move |grapher| grapher.forget(process)));
    }

    fn send(&self, job: Job) {
        _ = self.jobs.as_ref().map(|jobs| jobs.send(job));
    }
}
