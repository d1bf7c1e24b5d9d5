//! Walks a stack outwards over the user's own calls alone, in constant time for each step.
//!
//! The runtime is passed over, and a function that calls itself counts once.

use crate::analysis::{CallId, Calls, Role};
use crate::trace::{LocationId, StackId, Table};

pub(super) struct OwnCalls {
    by_location: Table<LocationId, Vec<CallId>>,
    /// The nearest frame further out with an own call in another function, or the root.
    outer: Table<StackId, StackId>,
}

#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub call: CallId,
    frame: StackId,
    /// Which of the frame's own calls it is.
    index: u32,
}

impl OwnCalls {
    pub fn new(calls: &Calls) -> Self {
        let trace = calls.trace;
        let by_location: Table<LocationId, Vec<CallId>> = (trace.locations.entries())
            .map(|(location, _)| {
                let mut own = calls.at(location).to_vec();
                own.retain(|&id| matches!(calls[id].role, Role::Own | Role::Wrapper));
                own.dedup_by_key(|id| calls[*id].function_id);
                own
            })
            .collect();
        // Each location's outermost own function, and whether it has no other.
        let functions: Table<LocationId, _> = (by_location.iter())
            .map(|own| (own.last().map(|&id| calls[id].function_id), own.len() == 1))
            .collect();
        let mut outer = Table::from_iter([StackId::ROOT]);
        for frame in trace.frames.iter().skip(1) {
            let is_runtime = |stack| {
                stack != StackId::ROOT && functions[trace.frames[stack].location].0.is_none()
            };
            let nearest = if is_runtime(frame.parent) { outer[frame.parent] } else { frame.parent };
            let recursive = nearest != StackId::ROOT
                && functions[trace.frames[nearest].location] == (functions[frame.location].0, true);
            outer.push(if recursive { outer[nearest] } else { nearest });
        }
        Self { by_location, outer }
    }

    /// The innermost own call. A stack that has none is known by its innermost function instead.
    pub fn first(&self, calls: &Calls, stack: StackId) -> Option<Cursor> {
        self.at(calls, stack, 0).or_else(|| self.at(calls, self.outer[stack], 0)).or_else(|| {
            let call = *calls.at(calls.trace.frames[stack].location).last()?;
            Some(Cursor { call, frame: stack, index: 0 })
        })
    }

    pub fn next(&self, calls: &Calls, cursor: Cursor) -> Option<Cursor> {
        self.at(calls, cursor.frame, cursor.index + 1).or_else(|| {
            let next = self.at(calls, self.outer[cursor.frame], 0)?;
            let recursive = calls[next.call].function_id == calls[cursor.call].function_id;
            if recursive { self.at(calls, next.frame, 1) } else { Some(next) }
        })
    }

    fn at(&self, calls: &Calls, frame: StackId, index: u32) -> Option<Cursor> {
        let location = (frame != StackId::ROOT).then(|| calls.trace.frames[frame].location)?;
        let call = *self.by_location[location].get(index as usize)?;
        Some(Cursor { call, frame, index })
    }
}
