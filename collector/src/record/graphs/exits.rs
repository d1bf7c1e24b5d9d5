//! The processes that are stopped as their exit ends, and how many of them may be.
//!
//! ```text
//! it asks -> admitted: its exit handlers run -> held -> measured -> copied -> released
//! ```
//!
//! A parent counts such a process as running. If they queued for their graphs, a server with a limit
//! on its children would soon refuse clients. So those that would queue go without.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use hashbrown::HashMap;
use heaptrace_shared::layout::exit_stop;

use super::job::{find_alive, recorded};
use crate::graph::{HeldExit, Workers};
use crate::record::image::Image;
use crate::record::resident::Purpose;
use crate::record::snapshots::Applied;
use crate::record::state::RecordingState;
use crate::trace::{Notice, ProcessId};

/// So many may be admitted at once. Soon after one had to go without, only one may.
const BURST: usize = 6;
const CROWDED_FOR: Duration = Duration::from_secs(5);
/// For how long a process is held before its graph is begun.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Exits {
    /// Without graphs, only process 1 is stopped, to keep it from ending the collector.
    wants_graphs: bool,
    root_pid: u32,
    admitted: HashMap<ProcessId, Exit>,
    /// The held processes whose resident memory is being measured, oldest first.
    pub measuring: Vec<ProcessId>,
    last_skip: Option<Instant>,
    has_warned: bool,
}

struct Exit {
    name: String,
    pid: u32,
    /// `None` while its exit handlers run.
    held: Option<(HeldExit, Instant)>,
}

impl Exits {
    pub fn new(wants_graphs: bool, root_pid: u32) -> Self {
        Self { wants_graphs, root_pid, ..Self::default() }
    }

    pub fn has(&self, process: ProcessId) -> bool {
        self.admitted.contains_key(&process)
    }

    pub fn held(&self, process: ProcessId) -> Option<&HeldExit> {
        Some(&self.admitted.get(&process)?.held.as_ref()?.0)
    }

    /// Answers a process that asks to be stopped. Returns whether it has been admitted just now.
    pub fn admit(&mut self, image: &Image, workers: &Workers, state: &RecordingState) -> bool {
        let (pid, header) = (image.watch.pid, image.memory.header());
        let is_wanted = image.is_running() && (self.wants_graphs || pid == 1);
        let Some(process) = image.id().filter(|_| is_wanted) else {
            header.answer_exit_stop(exit_stop::DECLINED);
            return false;
        };
        if self.has(process) {
            return false;
        }
        let is_crowded = self.last_skip.is_some_and(|it| it.elapsed() < CROWDED_FOR);
        let has_room =
            pid == self.root_pid || self.admitted.len() < if is_crowded { 1 } else { BURST };
        if has_room && workers.watch_exit(process, recorded(image)).is_ok() {
            self.admitted.insert(process, Exit { name: image.name(), pid, held: None });
        } else {
            header.answer_exit_stop(exit_stop::DECLINED);
            self.note_skip(&image.name(), state);
        }
        self.has(process)
    }

    fn note_skip(&mut self, name: &str, state: &RecordingState) {
        if self.last_skip.replace(Instant::now()).is_none() {
            state.notify(Notice::Warning(format!(
                "processes exited faster than heap graphs could be taken, so the graphs at exit \
                 that would have had to queue were skipped; the first was that of {name}"
            )));
        }
    }

    /// The process has reached the end of its exit, or could not be stopped there.
    pub fn on_exited(
        &mut self,
        process: ProcessId,
        held: Result<HeldExit>,
        applied: &mut Applied<'_>,
    ) {
        let Some(exit) = self.admitted.get_mut(&process) else { return };
        match held {
            Ok(held) => {
                exit.held = Some((held, Instant::now()));
                let image = find_alive(process, applied.images);
                if let Some(image) = image.filter(|it| it.memory.header().is_split_wanted()) {
                    applied.meter.request(image, Purpose::Exit, applied.state);
                }
                self.measuring.push(process);
            }
            Err(error) => {
                if self.wants_graphs && !std::mem::replace(&mut self.has_warned, true) {
                    let text = format!("{} has no heap graph at its exit: {error:#}", exit.name);
                    applied.state.notify(Notice::Warning(text));
                }
                self.admitted.remove(&process);
            }
        }
    }

    pub fn take_measured(&mut self, applied: &Applied<'_>) -> Vec<ProcessId> {
        let waits =
            |it: &Image, id| it.id() == Some(id) && applied.meter.is_pending(it, Purpose::Exit);
        self.measuring
            .extract_if(.., |id| !applied.images.iter().any(|it| waits(it, *id)))
            .collect()
    }

    pub fn is_overdue(&self, process: ProcessId) -> bool {
        let held = self.admitted.get(&process).and_then(|exit| exit.held.as_ref());
        held.is_some_and(|(_, since)| since.elapsed() > LONGEST_WAIT)
    }

    /// Notes that the process goes without its graph, unless it is the root. Returns whether it does.
    pub fn skip(&mut self, process: ProcessId, state: &RecordingState) -> bool {
        let exit = self.admitted.get(&process).filter(|exit| exit.pid != self.root_pid);
        exit.map(|exit| exit.name.clone()).inspect(|name| self.note_skip(name, state)).is_some()
    }

    pub fn release(&mut self, process: ProcessId, images: &[Image]) {
        let Some(exit) = self.admitted.remove(&process) else { return };
        if let Some(image) = find_alive(process, images).filter(|_| exit.pid == 1) {
            // Its end would kill us. The stamp ends the recording, and our own end releases it.
            image.memory.header().exit_stamp.store(u64::MAX, Relaxed);
            std::mem::forget(exit.held);
        }
    }
}
