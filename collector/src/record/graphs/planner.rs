//! Finds the graphs that are due without a request.

use std::time::Duration;

use hashbrown::HashMap;

use super::history::History;
use super::job::Job;
use crate::record::image::Image;
use crate::trace::{GraphReason, ProcessId, Time};

/// The recorder's longest sleep with `--graph`: while a heap is near its next graph, and otherwise.
const SHORT_SLEEP: Duration = Duration::from_millis(1);
pub const LONG_SLEEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Planner {
    pub period: Option<Time>,
    pub attached: bool,
    /// The recording is to stop, so each process gets its last graph.
    pub winding_down: bool,
    pub histories: HashMap<ProcessId, History>,
}

pub struct Plan {
    pub due: Vec<Job>,
    /// A process that has grown. Its graph is worth taking at once, or not at all.
    pub grown: Option<ProcessId>,
    pub longest_sleep: Duration,
}

impl Planner {
    pub fn history(&mut self, process: ProcessId, image: &Image) -> &mut History {
        self.histories.entry(process).or_insert_with(|| History::new(image, self.attached))
    }

    pub fn plan<'a>(
        &mut self,
        images: impl Iterator<Item = (ProcessId, &'a Image)>,
        now: Time,
    ) -> Plan {
        let mut plan = Plan { due: Vec::new(), grown: None, longest_sleep: LONG_SLEEP };
        let (period, winding_down) = (self.period, self.winding_down);
        for (process, image) in images {
            let history = self.history(process, image);
            if history.is_rising(image.live().bytes) {
                plan.longest_sleep = SHORT_SLEEP;
            }
            if history.has_ended {
                continue;
            } else if winding_down {
                history.has_ended = true;
                plan.due.push(Job::new(process, GraphReason::End));
            } else if period.is_some_and(|period| history.take_period(period, now)) {
                plan.due.push(Job::new(process, GraphReason::Period));
            } else if history.has_grown(image.live(), now) {
                plan.grown.get_or_insert(process);
            }
        }
        plan
    }
}
