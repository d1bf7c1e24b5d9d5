//! The threads that do an inspection's slow work, so that the loop goes on draining rings.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::super::Remote;
use crate::collect::capture::{Grapher, Inventory, MadeGraph};
use crate::collect::inspect::{Memory, ProcessCopy, Progress, Waits, while_stopped};
use crate::trace::{Node, ProcessId};

/// A copy, and for how long its process was stopped.
pub type Copied = Result<(ProcessCopy, Duration)>;

pub enum News {
    /// With an empty list for the live blocks.
    Stopped(Vec<Node>),
    /// Follows every attempt to stop.
    Resumed(Copied, Waits),
    Made(Result<MadeGraph>),
}

type Job = Box<dyn FnOnce(&mut Grapher) + Send>;

pub struct Workers {
    pub news: Receiver<News>,
    messenger: Messenger,
    /// `None` until the first graph.
    jobs: Option<Sender<Job>>,
}

#[derive(Clone)]
struct Messenger(Sender<News>, Arc<Remote>);

impl Messenger {
    fn tell(&self, news: News) {
        _ = self.0.send(news);
        self.1.wake();
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).context("can't start a thread")
}

impl Workers {
    pub fn new(remote: Arc<Remote>) -> Self {
        let (sender, news) = unbounded();
        Self { news, messenger: Messenger(sender, remote), jobs: None }
    }

    /// The process resumes once it has been copied and the result is dropped. If there is time to
    /// prepare, which shortens the pause, `blocks` is about how many it has.
    pub fn stop(
        &self,
        pid: u32,
        blocks: Option<usize>,
        mut waits: Waits,
        progress: Arc<Progress>,
    ) -> Result<Sender<()>> {
        let (messenger, (hold, held)) = (self.messenger.clone(), bounded(0));
        spawn("stopper", move || {
            let room = blocks.and_then(|_| Memory::make_room(pid, &progress).ok());
            let count = blocks.unwrap_or(0);
            let mut nodes = Vec::with_capacity(count + count / 4);
            // Not zeros, which would leave the pages untouched.
            nodes.resize(count, Node { size: 1, ..Node::default() });
            nodes.clear();
            let copied = while_stopped(pid, &mut waits, &progress, |threads| {
                messenger.tell(News::Stopped(nodes));
                let copy = ProcessCopy::take(threads, room, &progress);
                _ = held.recv();
                copy
            });
            messenger.tell(News::Resumed(copied, waits));
        })?;
        Ok(hold)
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
