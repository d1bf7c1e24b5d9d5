//! What is asked of a trace: a moment, and which blocks count.

use anyhow::{Result, bail, ensure};
use regex::Regex;

use super::suppressions::Suppressions;
use crate::analysis::{Call, Profile};
use crate::trace::{Notice, Origin, OriginId, ProcessId, StackId, Table, ThreadId, Time, Trace};

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub at: Moment,
    pub filter: Filter,
}

impl Query {
    /// For one of two traces: drops the pids that only the other has, unless that leaves none.
    pub fn with_pids_of(&self, trace: &Trace, other: Option<&Trace>) -> Self {
        let has = |trace: &Trace, pid: u32| trace.processes.iter().any(|it| it.pid == pid);
        let mut query = self.clone();
        query.filter.pids.retain(|&pid| has(trace, pid) || !other.is_some_and(|it| has(it, pid)));
        if query.filter.pids.is_empty() { self.clone() } else { query }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Moment {
    /// The end of each process image.
    #[default]
    End,
    Peak,
    /// The end of the bucket that holds this time.
    Time(Time),
    Snapshot(String),
}

impl Moment {
    /// While recording it is a time, which unlike the end leaves out the processes that have ended.
    pub fn latest(trace: &Trace) -> Self {
        match trace.recording {
            true => Self::Time(Time(trace.last_time().0.saturating_sub(1))),
            false => Self::End,
        }
    }
}

/// An empty list keeps everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub threads: Vec<String>,
    /// Keeps the stacks with a function that matches. If no function does, source files and
    /// modules are tried.
    pub pattern: Option<Regex>,
    pub born_after: Option<Moment>,
    pub born_before: Option<Moment>,
    /// Drops the stacks with a call that matches.
    pub suppress: Option<Suppressions>,
}

impl Filter {
    /// Whether it keeps only some of the blocks of a process.
    pub fn divides_processes(&self) -> bool {
        !self.threads.is_empty()
            || self.pattern.is_some()
            || self.suppress.is_some()
            || self.has_birth_range()
    }

    pub fn has_pid(&self, pid: u32) -> bool {
        self.pids.is_empty() || self.pids.contains(&pid)
    }

    pub fn has_birth_range(&self) -> bool {
        self.born_after.is_some() || self.born_before.is_some()
    }

    pub(super) fn processes(&self, trace: &Trace) -> Result<Table<ProcessId, bool>> {
        let is_missing = |pid: &&u32| trace.processes.iter().all(|process| process.pid != **pid);
        if let Some(&pid) = self.pids.iter().find(is_missing) {
            for notice in &trace.notices {
                if let Notice::Untraced { pid: untraced, reason, .. } = notice {
                    ensure!(*untraced != pid, "process {pid} was not traced: {reason}");
                }
            }
            bail!("the trace has no process {pid}; `report --by process` lists those that it has");
        }
        Ok(trace.processes.iter().map(|process| self.has_pid(process.pid)).collect())
    }

    /// The origins that pass, and whether the threads and the pattern leave none.
    pub(super) fn origins(
        &self,
        profile: &Profile,
        processes: &Table<ProcessId, bool>,
    ) -> Result<(Table<OriginId, bool>, bool)> {
        let trace = profile.trace;
        let threads = self.thread_names(trace)?;
        let matching = self.pattern.as_ref().map(|pattern| matching_stacks(profile, pattern));
        let suppressed = self.suppressed(profile);
        let is_chosen = |origin: &Origin| {
            processes[origin.process]
                && threads[origin.thread]
                && matching.as_ref().is_none_or(|stacks| stacks[origin.stack])
        };
        let origins = trace.origins.iter().map(|origin| {
            is_chosen(origin) && suppressed.as_ref().is_none_or(|stacks| !stacks[origin.stack])
        });
        let is_narrowed = self.pattern.is_some() || !self.threads.is_empty();
        Ok((origins.collect(), is_narrowed && !trace.origins.iter().any(is_chosen)))
    }

    pub(crate) fn suppressed(&self, profile: &Profile) -> Option<Table<StackId, bool>> {
        let Suppressions { anywhere, functions } = self.suppress.as_ref()?;
        Some(profile.calls.stacks_with(|call| {
            anywhere.as_ref().is_some_and(|it| matches_anything(profile.trace, call, it))
                || functions.as_ref().is_some_and(|it| it.is_match(&call.function))
        }))
    }

    fn thread_names(&self, trace: &Trace) -> Result<Table<ThreadId, bool>> {
        // The kernel keeps 15 bytes of a name, and people type the whole of it.
        let same = |typed: &String, name: &String| {
            typed == name || (name.len() == 15 && typed.starts_with(name))
        };
        for typed in &self.threads {
            ensure!(
                trace.threads.iter().any(|name| same(typed, name)),
                "the trace has no thread named '{typed}'; `report --by thread` lists the names"
            );
        }
        let keeps = |name| self.threads.is_empty() || self.threads.iter().any(|it| same(it, name));
        Ok(trace.threads.iter().map(keeps).collect())
    }
}

/// Functions come first because `cache` should not select all of a program named `cache.c`.
fn matching_stacks(profile: &Profile, pattern: &Regex) -> Table<StackId, bool> {
    let calls = &profile.calls;
    let stacks = calls.stacks_with(|it| it.mangled.is_some() && pattern.is_match(&it.function));
    if stacks.contains(&true) {
        return stacks;
    }
    calls.stacks_with(|call| matches_anything(profile.trace, call, pattern))
}

fn matches_anything(trace: &Trace, call: &Call, pattern: &Regex) -> bool {
    let module = call.module.map(|module| trace.modules[module].path.as_str());
    [Some(&*call.function), call.file, module].into_iter().flatten().any(|it| pattern.is_match(it))
}
