//! What a trace, or an answer from it, did not see.
//!
//! This is the one rule that all commands follow. A gap with a [`GapKind`] may hide memory or stand
//! in for an answer, so no gate passes and nothing is called free of leaks. The others are notes.

mod graphs;
mod names;
mod notices;

use std::fmt;

use hashbrown::HashSet;

use super::{Moment, Selection};
use crate::system::files::file_name;
use crate::trace::{
    AllocatorSign, Amount, DebugInfo, Ending, ModuleId, Notice, ProcessId, Pseudo, Rollup, Time,
    Trace,
};

#[derive(Debug)]
pub struct Coverage {
    /// No gap [makes it incomplete](Gap::is_incomplete).
    pub complete: bool,
    pub lost_events: u64,
    /// Pids, not images, except for those that a rollup has merged.
    pub traced_processes: usize,
    /// With the pids that ran a program untraced.
    pub processes: usize,
    /// The gravest first.
    pub gaps: Vec<Gap>,
}

/// The name by which a gate is told to accept a gap. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapKind {
    Events,
    Allocator,
    Untraced,
    Unexplained,
    Crash,
    NoMatch,
    Graph,
}

impl GapKind {
    pub const ALL: [Self; 7] = [
        Self::Events,
        Self::Allocator,
        Self::Untraced,
        Self::Unexplained,
        Self::Crash,
        Self::NoMatch,
        Self::Graph,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Allocator => "allocator",
            Self::Untraced => "untraced",
            Self::Unexplained => "unexplained",
            Self::Crash => "crash",
            Self::NoMatch => "no-match",
            Self::Graph => "graph",
        }
    }
}

/// A kind of gap, in one program or in any: `untraced:git`, or `untraced`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GapName {
    pub kind: GapKind,
    pub program: Option<String>,
}

impl GapName {
    pub fn covers(&self, gap: &Self) -> bool {
        self.kind == gap.kind && (self.program.is_none() || self.program == gap.program)
    }
}

impl fmt::Display for GapName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.kind.name())?;
        self.program.iter().try_for_each(|program| write!(formatter, ":{program}"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    Damaged(String),
    StillRecording,
    CutOff,
    LostEvents(u64),
    /// In the collector's words.
    Incomplete(String),
    Allocator {
        module: String,
        sign: AllocatorSign,
    },
    Untraced {
        program: String,
        reason: String,
        pids: Vec<u32>,
    },
    /// In the collector's words.
    UntracedChildren(String),
    NothingTraced,
    /// The anonymous memory of these processes grew by up to `bytes` more than their heaps.
    Unexplained {
        program: String,
        pids: Vec<u32>,
        bytes: u64,
        /// In some process it is more than the heap's peak, and no other gap accounts for that.
        outweighs_heap: bool,
    },
    Crashed {
        program: String,
        signal: i32,
        pids: Vec<u32>,
    },
    /// The filters leave no stack.
    NoMatch,
    /// The range of births holds no time of the recording.
    NoBirths,
    /// A graph may lack pointers or hide leaks. In the collector's words.
    BlindGraph(String),
    /// The process has ended, and its last graph is from this earlier time.
    NoGraphAtEnd(ProcessId, Time),
    /// These processes have no graph, with their live blocks.
    NoGraph(Vec<(ProcessId, Amount)>),
    /// In the collector's words.
    Warning(String),
    Attached,
    /// Old detail was coarsened or dropped, and this many process images were summed with others.
    RolledUp(Rollup, u64),
    PastTheEnd(Time),
    /// The birth range cuts through merged chunks.
    Apportioned,
    /// This many allocations have a stack that ends in this pseudo-frame.
    Stacks(Pseudo, u64),
    /// This many allocations have a stack that was in part found through frame pointers.
    Guessed(u64),
    /// Modules with sites in them but no source lines, the busiest first.
    Names(DebugInfo, Vec<ModuleId>),
    /// Modules with sites in them that have not been searched for names.
    NamesPending(Vec<ModuleId>),
}

impl Gap {
    /// `None` for a note.
    pub fn kind(&self) -> Option<GapKind> {
        Some(match self {
            Self::Damaged(_)
            | Self::StillRecording
            | Self::CutOff
            | Self::LostEvents(_)
            | Self::Incomplete(_) => GapKind::Events,
            Self::Allocator { .. } => GapKind::Allocator,
            Self::Untraced { .. } | Self::UntracedChildren(_) | Self::NothingTraced => {
                GapKind::Untraced
            }
            Self::Unexplained { outweighs_heap: true, .. } => GapKind::Unexplained,
            Self::Crashed { .. } => GapKind::Crash,
            Self::NoMatch | Self::NoBirths => GapKind::NoMatch,
            Self::BlindGraph(_) | Self::NoGraphAtEnd(..) | Self::NoGraph(_) => GapKind::Graph,
            _ => return None,
        })
    }

    pub fn name(&self) -> Option<GapName> {
        let program = match self {
            Self::Allocator { module: path, .. } | Self::Untraced { program: path, .. } => {
                Some(file_name(path).to_owned())
            }
            Self::Unexplained { program, .. } | Self::Crashed { program, .. } => {
                Some(program.clone())
            }
            _ => None,
        };
        Some(GapName { kind: self.kind()?, program })
    }

    /// Whether calls of an allocator are missing from the trace.
    pub fn is_incomplete(&self) -> bool {
        matches!(self.kind(), Some(GapKind::Events | GapKind::Allocator | GapKind::Untraced))
    }

    /// Whether a gate may pass in spite of it.
    pub fn is_accepted(&self, allowed: &[GapName]) -> bool {
        let is_allowed = |name: GapName| allowed.iter().any(|it| it.covers(&name));
        *self != Self::NothingTraced && self.name().is_none_or(is_allowed)
    }
}

impl Coverage {
    /// The names of the gaps that fail a gate.
    pub fn names(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let names = self.gaps.iter().filter_map(|gap| Some(gap.name()?.to_string()));
        names.filter(|name| seen.insert(name.clone())).collect()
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
            None if trace.end.is_some() => None,
            None if trace.recording => Some(Gap::StillRecording),
            None => Some(Gap::CutOff),
        });
        gaps.extend((lost_events > 0).then_some(Gap::LostEvents(lost_events)));
        gaps.extend(self.notice_gaps());
        if trace.end.is_some() && process_counts(trace).0 == 0 {
            gaps.push(Gap::NothingTraced);
        }
        gaps.extend(self.crashes());
        gaps.extend(trace.start.attached.then_some(Gap::Attached));
        gaps.extend(trace.rollup.clone().map(|it| Gap::RolledUp(it, merged_processes(trace))));
        self.query_gaps(&mut gaps);
        gaps.sort_by_key(|gap| (gap.kind().is_none(), gap.kind()));
        gaps
    }

    pub fn coverage(&self) -> Coverage {
        let mut gaps = self.gaps_in_counts();
        self.stack_gaps(&mut gaps);
        self.name_gaps(&mut gaps);
        let (traced_processes, processes) = process_counts(self.trace);
        Coverage {
            complete: !gaps.iter().any(Gap::is_incomplete),
            lost_events: self.trace.buckets.lost_events(),
            traced_processes,
            processes,
            gaps,
        }
    }

    /// A parent may end its children with SIGKILL, but the first process gets that for lack of
    /// memory or time. A shell passes its child's signal on as a status.
    fn crashes(&self) -> Vec<Gap> {
        let trace = self.trace;
        let ends = (trace.process_ends.iter().flatten())
            .filter(|end| self.has_process(end.process))
            .map(|end| (&trace.processes[end.process], end.ending))
            .filter_map(|(process, ending)| match ending {
                Ending::Signalled(signal) if process.pid != trace.start.pid => {
                    ending.is_fault().then_some((process.name(), signal, process.pid))
                }
                _ => None,
            });
        let mut crashes: Vec<_> = ends.collect();
        let first = trace.end.as_ref().and_then(|end| match end.ending {
            Ending::Signalled(signal) => Some(signal),
            Ending::Exited(status) if crashes.is_empty() => status.checked_sub(128),
            _ => None,
        });
        let is_fatal =
            |signal: &i32| *signal == libc::SIGKILL || Ending::Signalled(*signal).is_fault();
        let first = first.filter(is_fatal).filter(|_| self.query.filter.has_pid(trace.start.pid));
        crashes.extend(first.map(|signal| (trace.program_name(), signal, trace.start.pid)));
        crashes.sort_unstable();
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
        if self.origins().any(|(origin, _)| self.range.apportions(origin)) {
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
    (
        traced.difference(&untraced).count().saturating_add(merged),
        traced.union(&untraced).count().saturating_add(merged),
    )
}

fn merged_processes(trace: &Trace) -> u64 {
    trace.processes.iter().fold(0, |sum, process| sum.saturating_add(process.merged))
}
