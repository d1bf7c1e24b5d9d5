//! The processes that are stopped as their exit ends, and how many of them may be.
//!
//! ```text
//! it asks -> admitted: its exit handlers run -> held -> copied -> let go
//! ```
//!
//! A parent counts such a process as running. If they queued for their graphs, a server with a limit
//! on its children would soon refuse clients. So those that would queue go without.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use hashbrown::HashMap;
use heaptrace_shared::layout::exit_stop;

use super::{Inspections, Order, place_of, recorded};
use crate::graph::HeldExit;
use crate::record::image::Image;
use crate::record::{Books, resident};
use crate::trace::{GraphReason, Notice, ProcessId, Record};

/// So many may be on their way at once. Soon after one had to go without, only one may.
const BURST: usize = 6;
const CROWDED_FOR: Duration = Duration::from_secs(5);
/// For how long one waits for its turn.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Exits {
    admitted: HashMap<ProcessId, Exit>,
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
    pub fn has(&self, process: ProcessId) -> bool {
        self.admitted.contains_key(&process)
    }

    pub fn held(&self, process: ProcessId) -> Option<&HeldExit> {
        Some(&self.admitted.get(&process)?.held.as_ref()?.0)
    }

    fn has_room(&self) -> bool {
        let is_crowded = self.last_skip.is_some_and(|it| it.elapsed() < CROWDED_FOR);
        self.admitted.len() < if is_crowded { 1 } else { BURST }
    }

    fn skip(&mut self, name: &str, books: &Books) {
        if self.last_skip.replace(Instant::now()).is_none() {
            let text = format!(
                "processes exited faster than heap graphs could be taken, so the graphs at exit \
                 that would have had to queue were skipped; the first was that of {name}"
            );
            books.catalog.sink.write(Record::Notice(Notice::Warning(text)));
        }
    }
}

impl Inspections {
    /// Answers the processes that ask to be stopped.
    pub(super) fn answer_exits(&mut self, images: &[Image], books: &Books) {
        for image in images.iter().filter(|image| image.memory.header().asks_for_exit_stop()) {
            let (pid, decline) = (image.watch.pid, exit_stop::DECLINED);
            let process = image.tracker.as_ref().map(|tracker| tracker.heap.process);
            let is_wanted = image.is_running() && (self.automatic || pid == 1);
            let Some(process) = process.filter(|_| is_wanted) else {
                image.memory.header().answer_exit_stop(decline);
                continue;
            };
            // It can have only one tracer.
            let is_stopped = self.stop.as_ref().is_some_and(|it| it.order.process == process);
            if is_stopped || self.exits.has(process) {
                continue;
            }
            if (pid == self.root_pid || self.exits.has_room())
                && self.workers.watch_exit(process, recorded(image)).is_ok()
            {
                self.exits.admitted.insert(process, Exit { name: image.name(), pid, held: None });
                self.waiting.retain(|order| order.process != process || order.asked.is_some());
            } else {
                image.memory.header().answer_exit_stop(decline);
                self.exits.skip(&image.name(), books);
            }
        }
    }

    /// All events of the process are in the books.
    pub(super) fn take_exit(
        &mut self,
        process: ProcessId,
        held: Result<HeldExit>,
        images: &mut [Image],
        books: &mut Books,
    ) {
        let Some(exit) = self.exits.admitted.get_mut(&process) else { return };
        match held {
            Ok(held) => {
                exit.held = Some((held, Instant::now()));
                if let Some(place) = place_of(process, images)
                    && images[place].memory.header().is_split_wanted()
                {
                    resident::at_exit(exit.pid, images, books);
                }
                if !self.automatic {
                    return self.let_go(process, images);
                }
                let is_held = |order: &&Order| self.exits.held(order.process).is_some();
                let place = self.waiting.iter().take_while(is_held).count();
                self.waiting.insert(place, Order::new(process, GraphReason::End, None));
            }
            Err(error) => {
                if self.automatic && !std::mem::replace(&mut self.exits.has_warned, true) {
                    let text = format!("{} has no heap graph at its exit: {error:#}", exit.name);
                    books.catalog.sink.write(Record::Notice(Notice::Warning(text)));
                }
                self.exits.admitted.remove(&process);
            }
        }
    }

    /// Ends the wait of those whose turn has not come in time. The first process then takes it anyway.
    pub(super) fn end_overdue_exits(&mut self, images: &mut [Image], books: &mut Books) {
        for order in std::mem::take(&mut self.waiting) {
            let exit = self.exits.admitted.get(&order.process).filter(|exit| {
                let since = exit.held.as_ref().map(|it| it.1);
                order.reason == GraphReason::End
                    && since.is_some_and(|it| it.elapsed() > LONGEST_WAIT)
            });
            match exit.map(|exit| (exit.pid, exit.name.clone())) {
                Some((pid, name)) if pid != self.root_pid => {
                    self.exits.skip(&name, books);
                    self.let_go(order.process, images);
                }
                Some(_) if self.stop.is_none() => self.begin(order, images, books),
                _ => self.waiting.push_back(order),
            }
        }
    }

    /// The order has no more need of its process.
    pub(super) fn end_pause(&mut self, order: &Order, images: &[Image]) {
        if order.reason == GraphReason::End && self.exits.held(order.process).is_some() {
            self.let_go(order.process, images);
        }
    }

    fn let_go(&mut self, process: ProcessId, images: &[Image]) {
        let Some(exit) = self.exits.admitted.remove(&process) else { return };
        if let Some(subject) = self.subjects.get_mut(&process) {
            subject.has_ended = true;
        }
        if let Some(place) = place_of(process, images).filter(|_| exit.pid == 1) {
            // Its end would kill us. The stamp ends the recording, and our own end lets it go.
            images[place].memory.header().exit_stamp.store(u64::MAX, Relaxed);
            std::mem::forget(exit.held);
        }
    }
}
