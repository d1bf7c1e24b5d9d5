//! Finds the site of each origin: the innermost line of the application that is not in a
//! shared helper.
//!
//! All origins start in one set, which is divided by their innermost own call. A set whose call
//! is a helper's is divided again by the next call outwards, and so on.

use std::collections::HashMap;

use hashbrown::HashSet;
use itertools::Itertools;

use super::helpers::{self, Behaviour, HelperCandidate};
use super::own_calls::{Cursor, OwnCalls};
use crate::analysis::{CallId, Calls, FunctionId, Role};
use crate::trace::{OriginId, StackId, Table, ids};

ids! {
    /// Sites are numbered in the order of their first allocation.
    SiteId;
}

impl SiteId {
    /// The id that people see, which starts at 1.
    pub fn number(self) -> u64 {
        u64::from(self.0) + 1
    }
}

/// The most calls that a site has.
const MAX_CALLS: usize = 12;

#[derive(Debug)]
pub struct Site {
    /// Innermost first: any helpers, then the call that names the site. Never empty.
    pub calls: Vec<CallId>,
    /// The stack of its origin that allocated the most bytes.
    pub main_stack: StackId,
}

impl Site {
    /// The call that names the site.
    pub fn call(&self) -> CallId {
        self.calls[self.calls.len() - 1]
    }

    /// The helpers that it allocates through, innermost first.
    pub fn helpers(&self) -> &[CallId] {
        &self.calls[..self.calls.len() - 1]
    }
}

pub struct Sites {
    pub all: Table<SiteId, Site>,
    pub of_origin: Table<OriginId, SiteId>,
    pub(super) own: OwnCalls,
}

/// An origin, and how far out along its stack the search has come.
#[derive(Clone, Copy)]
struct Member {
    origin: OriginId,
    /// `None` past its outermost own call.
    cursor: Option<Cursor>,
}

impl Sites {
    pub(super) fn new(calls: &Calls) -> Self {
        let (trace, own) = (calls.trace, OwnCalls::new(calls));
        let lines = calls.all.iter().counts_by(|call| call.function_id);
        let behaviours = helpers::behaviours(trace);
        let mut finder = Finder { calls, own: &own, behaviours, lines, found: Vec::new() };
        let mut members: Vec<_> = (trace.origins.entries())
            .map(|(origin, it)| Member { origin, cursor: own.first(calls, it.stack) })
            .collect();
        finder.divide(&mut members, &mut Vec::new());

        let mut found = finder.found;
        found.sort_by_cached_key(|(_, origins)| origins.iter().min().copied());
        let mut all = Table::default();
        let mut of_origin: Table<_, _> = trace.origins.iter().map(|_| SiteId(0)).collect();
        for (site, origins) in found {
            let id = all.push(site);
            origins.into_iter().for_each(|origin| of_origin[origin] = id);
        }
        Self { all, of_origin, own }
    }

    /// The site that people know by this number.
    pub fn numbered(&self, number: u64) -> Option<SiteId> {
        let id = SiteId(u32::try_from(number.checked_sub(1)?).ok()?);
        self.all.has(id).then_some(id)
    }
}

struct Finder<'a> {
    calls: &'a Calls<'a>,
    own: &'a OwnCalls,
    behaviours: Table<OriginId, Behaviour>,
    /// How many lines of each function lead to allocations.
    lines: HashMap<FunctionId, usize>,
    found: Vec<(Site, Vec<OriginId>)>,
}

impl Finder<'_> {
    /// Divides members, which have `path` in common, by the call at their cursors.
    fn divide(&mut self, members: &mut [Member], path: &mut Vec<CallId>) {
        members.sort_unstable_by_key(Member::call);
        for set in members.chunk_by_mut(|a, b| a.call() == b.call()) {
            let Some(call) = set[0].call() else {
                self.finish(set, path);
                continue;
            };
            path.push(call);
            self.advance(set);
            if path.len() < MAX_CALLS && self.is_helper(set, path) {
                self.divide(set, path);
            } else {
                self.finish(set, path);
            }
            path.pop();
        }
    }

    fn advance(&self, set: &mut [Member]) {
        for member in set {
            member.cursor = member.cursor.and_then(|it| self.own.next(self.calls, it));
        }
    }

    fn finish(&mut self, set: &[Member], path: &[CallId]) {
        let origins = set.iter().map(|member| member.origin).collect();
        let bytes = |member: &&Member| self.behaviours[member.origin].bytes as u64;
        let main = set.iter().max_by_key(bytes).expect("a set has members");
        let main_stack = self.calls.trace.origins[main.origin].stack;
        self.found.push((Site { calls: path.to_vec(), main_stack }, origins));
    }

    /// Whether the last call of `path` is a helper's. The cursors are at its callers.
    fn is_helper(&self, set: &mut [Member], path: &[CallId]) -> bool {
        let call = &self.calls[path[path.len() - 1]];
        match call.role {
            Role::Runtime | Role::Marker => return false,
            _ if call.is_wrapper => return true,
            _ if call.is_pinned || set.len() == 1 => return false,
            Role::Own | Role::Dependency => {}
        }
        // A dependency that it calls is a helper already.
        let stack = |member: &Member| self.calls.trace.origins[member.origin].stack;
        let has_entry = set.iter().any(|member| self.own.entry(stack(member)).is_some());
        let depth =
            path.iter().filter(|&&id| !self.calls[id].is_wrapper).count() + usize::from(has_entry);
        let mut candidate = self.candidate(set, depth, self.lines[&call.function_id]);
        if candidate.callers.len() != 1 {
            return candidate.is_helper();
        }
        // Its only caller may be another wrapper, so the callers of that one decide.
        let mut set = set.to_vec();
        for _ in 0..helpers::MAX_CHAIN {
            let Some(caller) = set.iter().find_map(Member::call) else { break };
            let lines = candidate.lines.max(self.lines[&self.calls[caller].function_id]);
            self.advance(&mut set);
            candidate = self.candidate(&mut set, depth, lines);
            if candidate.callers.len() != 1 {
                return candidate.ends_chain_of_wrappers();
            }
        }
        false
    }

    fn candidate(&self, set: &mut [Member], depth: usize, lines: usize) -> HelperCandidate {
        set.sort_unstable_by_key(Member::call);
        let mut callers = Vec::new();
        let mut functions = HashSet::new();
        for run in set.chunk_by(|a, b| a.call() == b.call()) {
            if let Some(call) = run[0].call() {
                functions.insert(self.calls[call].function_id);
                callers.push(run.iter().map(|member| self.behaviours[member.origin]).sum());
            }
        }
        HelperCandidate { depth, lines, calling_functions: functions.len(), callers }
    }
}

impl Member {
    fn call(&self) -> Option<CallId> {
        self.cursor.map(|cursor| cursor.call)
    }
}
