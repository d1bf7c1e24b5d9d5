//! Walks a stack outwards over the application's calls alone, in constant time for each step.
//!
//! The runtime and dependencies are passed over, and a function that calls itself counts once.
//! In a stack that the application has no part in, the dependencies' calls take its place.

use crate::analysis::{Call, CallId, Calls, Role};
use crate::trace::{LocationId, StackId, Table};

pub(super) struct OwnCalls {
    own: Chain,
    with_dependencies: Chain,
    /// `None` where the application has no part.
    innermost: Table<StackId, Option<Innermost>>,
}

/// The application's innermost call in a stack, wrappers aside.
#[derive(Clone, Copy)]
struct Innermost {
    is_script: bool,
    callee: Callee,
}

/// What it calls, the runtime aside.
#[derive(Clone, Copy, PartialEq)]
enum Callee {
    Nothing,
    Wrapper,
    Dependency(CallId),
}

struct Chain {
    by_location: Table<LocationId, Vec<CallId>>,
    /// The nearest frame further out with a call in another function, or the root.
    outer: Table<StackId, StackId>,
}

#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub call: CallId,
    frame: StackId,
    /// Which of the frame's calls it is.
    index: u32,
    is_own: bool,
}

impl OwnCalls {
    pub fn new(calls: &Calls) -> Self {
        let own = Chain::new(calls, |call| call.role == Role::Own);
        let with_dependencies =
            Chain::new(calls, |it| matches!(it.role, Role::Own | Role::Dependency));
        Self { own, with_dependencies, innermost: innermost(calls) }
    }

    pub fn has_application(&self, stack: StackId) -> bool {
        self.innermost[stack].is_some()
    }

    /// The function of a dependency that the application's innermost line has called.
    pub fn entry(&self, stack: StackId) -> Option<CallId> {
        let Callee::Dependency(call) = self.innermost[stack]?.callee else { return None };
        Some(call)
    }

    /// A stack with only the runtime in it is known by its innermost function.
    pub fn first(&self, calls: &Calls, frame: StackId) -> Option<Cursor> {
        let is_own = self.has_application(frame);
        let at = |frame| self.at(calls, is_own, frame, 0);
        at(frame).or_else(|| at(self.chain(is_own).outer[frame])).or_else(|| {
            let call = *calls.at(calls.trace.frames[frame].location).last()?;
            Some(Cursor { call, frame, index: 0, is_own })
        })
    }

    pub fn next(&self, calls: &Calls, cursor: Cursor) -> Option<Cursor> {
        let at = |frame, index| self.at(calls, cursor.is_own, frame, index);
        at(cursor.frame, cursor.index + 1).or_else(|| {
            let next = at(self.chain(cursor.is_own).outer[cursor.frame], 0)?;
            let recursive = calls[next.call].function_id == calls[cursor.call].function_id;
            if recursive { at(next.frame, 1) } else { Some(next) }
        })
    }

    fn chain(&self, is_own: bool) -> &Chain {
        if is_own { &self.own } else { &self.with_dependencies }
    }

    fn at(&self, calls: &Calls, is_own: bool, frame: StackId, index: u32) -> Option<Cursor> {
        let location = (frame != StackId::ROOT).then(|| calls.trace.frames[frame].location)?;
        let call = *self.chain(is_own).by_location[location].get(index as usize)?;
        Some(Cursor { call, frame, index, is_own })
    }
}

impl Chain {
    fn new(calls: &Calls, keep: impl Fn(&Call) -> bool) -> Self {
        let trace = calls.trace;
        let by_location: Table<LocationId, Vec<CallId>> = (trace.locations.entries())
            .map(|(location, _)| {
                let mut kept = calls.at(location).to_vec();
                kept.retain(|&id| keep(&calls[id]));
                kept.dedup_by_key(|id| calls[*id].function_id);
                kept
            })
            .collect();
        // Each location's outermost function, and whether it has no other.
        let functions: Table<LocationId, _> = (by_location.iter())
            .map(|kept| (kept.last().map(|&id| calls[id].function_id), kept.len() == 1))
            .collect();
        let mut outer = Table::from_iter([StackId::ROOT]);
        for frame in trace.frames.iter().skip(1) {
            let is_empty = |stack| {
                stack != StackId::ROOT && functions[trace.frames[stack].location].0.is_none()
            };
            let nearest = if is_empty(frame.parent) { outer[frame.parent] } else { frame.parent };
            let recursive = nearest != StackId::ROOT
                && functions[trace.frames[nearest].location] == (functions[frame.location].0, true);
            outer.push(if recursive { outer[nearest] } else { nearest });
        }
        Self { by_location, outer }
    }
}

fn innermost(calls: &Calls) -> Table<StackId, Option<Innermost>> {
    // Of each location: its innermost own call, the callee after that, and whether it runs a script.
    let summary = |(location, _)| {
        let (mut own, mut callee, mut runs_script) = (None, Callee::Nothing, false);
        for &id in calls.at(location).iter().rev() {
            let call = &calls[id];
            match call.role {
                Role::Own if !call.is_wrapper => {
                    (own, callee) = (Some(call.module.is_none()), Callee::Nothing)
                }
                Role::Own if callee == Callee::Nothing => callee = Callee::Wrapper,
                Role::Dependency if callee == Callee::Nothing => callee = Callee::Dependency(id),
                _ => {}
            }
            runs_script |= call.runs_script && call.role == Role::Dependency;
        }
        (own, callee, runs_script)
    };
    let locations: Table<LocationId, _> = calls.trace.locations.entries().map(summary).collect();
    calls.trace.fold_stacks(None, |outer: Option<Innermost>, location| match locations[location] {
        (Some(is_script), callee, _) => Some(Innermost { is_script, callee }),
        // What a script allocates is not the doing of the extension module that called it.
        (None, _, true) if outer.is_some_and(|it| !it.is_script) => None,
        (None, callee, _) => outer.map(|outer| match outer.callee {
            Callee::Nothing => Innermost { callee, ..outer },
            _ => outer,
        }),
    })
}
