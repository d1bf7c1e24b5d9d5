//! What a trace, or an answer from it, did not see.

mod names;

use hashbrown::{HashMap, HashSet};

use super::{Moment, Selection};
use crate::system::files::file_name;
use crate::trace::{DebugInfo, ModuleId, Notice, Pseudo, Rollup, Time, Trace};

#[derive(Debug)]
pub struct Coverage {
    /// No event is missing from the processes that were traced.
    pub complete: bool,
    pub lost_events: u64,
    /// Pids, not images, except for those that a rollup has merged.
    pub traced_processes: usize,
    /// With the pids that ran a program untraced.
    pub processes: usize,
    /// The gravest first.
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    Damaged(String),
    StillRecording,
    CutOff,
    LostEvents(u64),
    /// In the collector's words.
    Incomplete(String),
    Untraced {
        program: String,
        reason: String,
        pids: Vec<u32>,
    },
    /// In the collector's words.
    Warning(String),
    Attached,
    /// Old detail was coarsened or dropped, and this many process images were summed with others.
    RolledUp(Rollup, u64),
    PastTheEnd(Time),
    /// The birth range cuts through merged chunks.
    Apportioned,
    NoMatch,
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
    /// Whether it makes the trace incomplete.
    pub fn loses_events(&self) -> bool {
        matches!(
            self,
            Self::Damaged(_)
                | Self::StillRecording
                | Self::CutOff
                | Self::LostEvents(_)
                | Self::Incomplete(_)
        )
    }
}

/// What to call a command: the last part of its first word.
pub fn program_name(command: &[String]) -> &str {
    command.first().map_or("the program", |word| file_name(word))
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
        gaps.extend(notices(trace));
        gaps.sort_by_key(|gap| !gap.loses_events());
        gaps.extend(trace.start.attached.then_some(Gap::Attached));
        gaps.extend(trace.rollup.clone().map(|it| Gap::RolledUp(it, merged_processes(trace))));
        self.query_gaps(&mut gaps);
        gaps
    }

    pub fn coverage(&self) -> Coverage {
        let trace = self.trace;
        let mut gaps = self.gaps_in_counts();
        self.stack_gaps(&mut gaps);
        self.name_gaps(&mut gaps);

        let traced: HashSet<u32> =
            trace.processes.iter().filter(|it| it.merged == 0).map(|it| it.pid).collect();
        let merged = merged_processes(trace) as usize;
        let untraced: HashSet<u32> = (trace.notices.iter())
            .filter_map(|notice| match notice {
                Notice::Untraced { pid, .. } => Some(*pid),
                Notice::Incomplete(_) | Notice::Warning(_) => None,
            })
            .collect();
        Coverage {
            complete: !gaps.iter().any(Gap::loses_events),
            lost_events: trace.buckets.lost_events(),
            traced_processes: traced.difference(&untraced).count().saturating_add(merged),

            processes: traced.union(&untraced).count().saturating_add(merged),
            gaps,
        }
    }

    fn query_gaps(&self, gaps: &mut Vec<Gap>) {
        if matches!(self.query.at, Moment::Time(time) if time > self.trace.last_time()) {
            gaps.push(Gap::PastTheEnd(self.trace.ending_time()));
        }
        if self.origins().any(|(origin, _)| self.range.apportions(origin)) {
            gaps.push(Gap::Apportioned);
        }
        if self.query.filter.pattern.is_some() && !self.kept.contains(&true) {
            gaps.push(Gap::NoMatch);
        }
    }
}

fn merged_processes(trace: &Trace) -> u64 {
    trace.processes.iter().fold(0, |sum, process| sum.saturating_add(process.merged))
}

/// The collector's notices, each once.
fn notices(trace: &Trace) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let mut positions = HashMap::new();
    for notice in &trace.notices {
        let (key, gap) = match notice {
            Notice::Incomplete(text) => ((0, text, text), Gap::Incomplete(text.clone())),
            Notice::Warning(text) => ((1, text, text), Gap::Warning(text.clone())),
            Notice::Untraced { program, reason, .. } => (
                (2, program, reason),
                Gap::Untraced { program: program.clone(), reason: reason.clone(), pids: vec![] },
            ),
        };
        let position = *positions.entry(key).or_insert(gaps.len());
        if position == gaps.len() {
            gaps.push(gap);
        }
        if let (Notice::Untraced { pid, .. }, Gap::Untraced { pids, .. }) =
            (notice, &mut gaps[position])
        {
            pids.push(*pid);
        }
    }
    gaps
}
