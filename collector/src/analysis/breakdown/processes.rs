//! The chosen processes as a tree. A process has one node, whichever programs it ran in turn.

use std::cmp::Reverse;

use hashbrown::HashMap;
use nix::libc::SIGKILL;

use crate::analysis::replay::{is_replaced, life};
use crate::analysis::{Estimate, Figures, Metric, Selection};
use crate::trace::{Ending, ProcessId, Span, Time};

/// The images of one process, in the order of their starts.
type Images = Vec<(ProcessId, Figures)>;

pub struct ProcessNode {
    /// Its place in the tree's list.
    pub parent: Option<usize>,
    /// In the order of their starts, and never empty. A rollup's merged processes have one.
    pub images: Vec<ProcessId>,
    pub life: Span,
    /// `None` if it was running when the trace stops.
    pub end: Option<(Time, Ending)>,
    pub is_killed_for_memory: bool,
    /// The highest of its images' own peaks.
    pub peak: Estimate,
    /// Without what its earlier programs left.
    pub live: Estimate,
    pub allocations: Estimate,
}

impl ProcessNode {
    pub fn last_image(&self) -> ProcessId {
        self.images[self.images.len() - 1]
    }
}

pub struct ProcessTree {
    /// Each after its parent. Of two siblings, the one that leads to the higher peak is first.
    pub nodes: Vec<ProcessNode>,
    /// How many processes are left out, and the highest peak among them.
    pub left_out: Option<(u64, u64)>,
}

impl Selection<'_> {
    /// It has the `limit` processes that lead to the highest peaks.
    pub fn process_tree(&self, limit: usize) -> ProcessTree {
        let mut all = self.process_nodes();
        let mut highest = Vec::from_iter(all.iter().map(|it| it.peak.value));
        for (index, node) in all.iter().enumerate().rev() {
            node.parent.into_iter().for_each(|it| highest[it] = highest[it].max(highest[index]));
        }
        let mut order = Vec::from_iter(0..all.len());
        order.sort_by_key(|&index| Reverse(highest[index]));
        let rest = order.split_off(limit.min(order.len()));
        let left_out = rest.first().map(|&index| (rest.len() as u64, highest[index]));

        let mut places = vec![usize::MAX; all.len()];
        order.iter().enumerate().for_each(|(place, &index)| places[index] = place);
        all.iter_mut().for_each(|node| node.parent = node.parent.map(|index| places[index]));
        let mut placed = Vec::from_iter(places.into_iter().zip(all));
        placed.sort_by_key(|it| it.0);
        ProcessTree { nodes: placed.into_iter().take(limit).map(|it| it.1).collect(), left_out }
    }

    /// The first process may have outlived the collector.
    fn end_of(&self, image: ProcessId) -> Option<(Time, Ending)> {
        let trace = self.trace;
        let late = trace.limit.late_end.filter(|_| trace.processes[image].pid == trace.start.pid);
        late.or(trace.process_ends[image].as_ref().map(|end| (end.time, end.ending)))
    }

    /// In the order of their starts. A parent that started later is another process with that pid.
    fn process_nodes(&self) -> Vec<ProcessNode> {
        let (trace, sample) = (self.trace, self.sample_bytes());
        let mut images = self.by_process();
        images.sort_by_key(|&(id, _)| (trace.processes[id].start, id));
        let mut places = HashMap::<u32, Vec<usize>>::new();
        let mut groups: Vec<(Option<usize>, Images)> = Vec::new();
        for (id, figures) in images {
            let process = &trace.processes[id];
            let latest = |pid: u32| places.get(&pid).and_then(|all| all.last().copied());
            // Otherwise the pid has been given to a new process.
            let goes_on = |&place: &usize| {
                let is_open = |image: ProcessId| {
                    trace.process_ends[image].is_none() || is_replaced(trace, image)
                };
                !process.forked && groups[place].1.last().is_some_and(|it| is_open(it.0))
            };
            let (parent, own) = (latest(process.parent_pid), latest(process.pid).filter(goes_on));
            if let Some(place) = own {
                groups[place].1.push((id, figures));
                continue;
            }
            if process.merged == 0 {
                places.entry(process.pid).or_default().push(groups.len());
            }
            groups.push((parent, vec![(id, figures)]));
        }
        let mut kills = HashMap::new();
        for kill in self.oom_kills() {
            let Some(all) = places.get(&kill.pid) else { continue };
            let started =
                all.partition_point(|&it| trace.processes[groups[it].1[0].0].start <= kill.time);
            kills.entry(all[started.saturating_sub(1)]).or_insert(kill);
        }
        let node = |(place, (parent, images)): (usize, (Option<usize>, Images))| {
            let (ids, figures) = (images.iter().map(|it| it.0), images.iter().map(|it| &it.1));
            let highest = figures.clone().max_by_key(|it| it.peak.bytes).copied();
            let lasting = images.iter().filter(|it| !is_replaced(trace, it.0)).map(|it| &it.1);
            let last = images[images.len() - 1].0;
            let kill = kills.get(&place);
            ProcessNode {
                parent,
                end: kill.map(|it| (it.time, Ending::Signalled(SIGKILL))).or(self.end_of(last)),
                is_killed_for_memory: kill.is_some(),
                life: ids.clone().map(|id| life(trace, id)).reduce(Span::union).unwrap_or_default(),
                images: ids.collect(),
                peak: highest.unwrap_or_default().estimate(Metric::PeakBytes, sample),
                live: lasting.sum::<Figures>().estimate(Metric::LiveBytes, sample),
                allocations: figures.sum::<Figures>().estimate(Metric::Allocations, sample),
            }
        };
        groups.into_iter().enumerate().map(node).collect()
    }
}
