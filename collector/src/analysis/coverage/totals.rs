//! Gathers all gaps of a selection, and counts the processes that were traced.

use hashbrown::HashSet;
use itertools::Itertools;

use crate::analysis::replay::saturating_sum;
use crate::analysis::{Gap, Moment, Selection};
use crate::trace::{Ending, Hides, Notice, Trace};

#[derive(Debug)]
pub struct Coverage {
    /// No gap [makes it incomplete](Gap::is_incomplete).
    pub complete: bool,
    pub lost_events: u64,
    /// Pids, not images, except for those that a rollup has merged.
    pub traced_processes: usize,
    /// With the pids that ran a program untraced.
    pub processes: usize,
    /// The most forks that were seen at once without a block of their own. They are in neither count.
    pub idle_forks: usize,
    /// The gravest first.
    pub gaps: Vec<Gap>,
}

impl Coverage {
    /// The names of the gaps that fail a gate.
    pub fn names(&self) -> Vec<String> {
        self.gaps.iter().filter_map(|gap| Some(gap.name()?.to_string())).unique().collect()
    }
}

impl Selection<'_> {
    /// The gaps that bear on the figures rather than on stacks and names, the gravest first.
    pub fn gaps_in_counts(&self) -> Vec<Gap> {
        let trace = self.trace;
        let lost_events = trace.buckets.lost_events();
        let mut gaps = Vec::new();
        gaps.extend(match &trace.damage {
            Some(damage) => Some(Gap::Damaged(damage.clone())),
            None if trace.limit.collector_end.is_some() => {
                trace.limit.collector_end.map(Gap::OutOfMemory)
            }
            None if trace.end.is_some() => None,
            None if trace.recording => Some(Gap::StillRecording),
            None => Some(Gap::CutOff),
        });
        gaps.extend((lost_events > 0).then_some(Gap::LostEvents(lost_events)));
        gaps.extend(self.notice_gaps());
        gaps.extend(self.inspection_gaps().cloned().map(Gap::Incomplete));
        let is_untraced = trace.end.is_some() && process_counts(trace).0 == 0;
        gaps.extend(is_untraced.then_some(Gap::NothingTraced));
        gaps.extend(self.crashes());
        gaps.extend(trace.start.attached.then_some(Gap::Attached));
        gaps.extend(trace.rollup.clone().map(|it| Gap::RolledUp(it, merged_processes(trace))));
        self.query_gaps(&mut gaps);
        gaps.sort_by_key(|gap| (gap.kind().is_none(), gap.kind()));
        gaps
    }

    /// All figures of an inspection come from its graph, and so lack what that lacks.
    pub fn inspection_gaps(&self) -> impl Iterator<Item = &String> {
        let graphs = self.trace.graphs.iter().filter(|_| self.trace.inspection.is_some());
        let spots = graphs.flat_map(|graph| &graph.info.blind_spots);
        spots.filter(|it| matches!(it.hides, Hides::Pointers | Hides::Leaks)).map(|it| &it.text)
    }

    pub fn coverage(&self) -> Coverage {
        let (traced_processes, processes) = process_counts(self.trace);
        let mut gaps = self.gaps_in_counts();
        self.stack_gaps(&mut gaps);
        self.name_gaps(&mut gaps);
        let complete = !gaps.iter().any(Gap::is_incomplete);
        let lost_events = self.trace.buckets.lost_events();
        let trees = self.trace.tree_resident.iter().map(|tree| tree.members.iter());
        let idle = trees.map(|all| all.filter(|it| it.is_fork && !it.is_process).count());
        let idle_forks = idle.max().unwrap_or(0);
        Coverage { complete, lost_events, traced_processes, processes, idle_forks, gaps }
    }

    /// SIGKILL is a crash only if it was for memory, or in the first process, which may get it for
    /// lack of time: a parent may well end its children with it.
    /// A shell exits with 128 plus its child's signal.
    fn crashes(&self) -> Vec<Gap> {
        let trace = self.trace;
        let mut crashes = Vec::new();
        for end in trace.process_ends.iter().flatten().filter(|end| self.has_process[end.process]) {
            let process = &trace.processes[end.process];
            if let Ending::Signalled(signal) = end.ending
                && end.ending.is_fault()
                && process.pid != trace.start.pid
            {
                crashes.push((process.name(), signal, process.pid));
            }
        }
        let killed = self.oom_kills().map(|kill| kill.pid);
        crashes.extend(killed.map(|pid| (trace.name_of(pid), nix::libc::SIGKILL, pid)));
        let first = trace.ending().and_then(|ending| match ending {
            Ending::Signalled(signal) => Some(signal),
            Ending::Exited(status) if crashes.is_empty() => status.checked_sub(128),
            _ => None,
        });
        let is_fatal =
            |signal: &i32| *signal == nix::libc::SIGKILL || Ending::Signalled(*signal).is_fault();
        let first = first.filter(is_fatal).filter(|_| self.query.filter.has_pid(trace.start.pid));
        crashes.extend(first.map(|signal| (trace.program_name(), signal, trace.start.pid)));
        crashes.sort_unstable();
        crashes.dedup();
        let gaps = crashes.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|run| Gap::Crashed {
            program: run[0].0.into(),
            signal: run[0].1,
            pids: run.iter().map(|it| it.2).collect(),
        });
        gaps.collect()
    }

    fn query_gaps(&self, gaps: &mut Vec<Gap>) {
        if matches!(self.query.at, Moment::Time(time) if time > self.trace.last_time()) {
            gaps.push(Gap::PastTheEnd(self.trace.ending_time()));
        }
        if self.origins().any(|(origin, _)| self.range.apportioner.divides(origin)) {
            gaps.push(Gap::Apportioned);
        }
        gaps.extend(self.matches_nothing.then_some(Gap::NoMatch));
        let born = self.born();
        if self.query.filter.has_birth_range() && born.start >= born.end.min(self.trace.last_time())
        {
            gaps.push(Gap::NoBirths);
        }
    }
}

/// How many processes were traced, and how many there were.
fn process_counts(trace: &Trace) -> (usize, usize) {
    let traced: HashSet<u32> =
        trace.processes.iter().filter(|it| it.merged == 0).map(|it| it.pid).collect();
    let untraced: HashSet<u32> = (trace.notices.iter())
        .filter_map(|notice| match notice {
            Notice::Untraced { pid, .. } => Some(*pid),
            _ => None,
        })
        .collect();
    let merged = merged_processes(trace) as usize;
    let counts = (traced.difference(&untraced).count(), traced.union(&untraced).count());
    (counts.0.saturating_add(merged), counts.1.saturating_add(merged))
}

fn merged_processes(trace: &Trace) -> u64 {
    saturating_sum(trace.processes.iter().map(|process| process.merged))
}
