//! The chosen stacks as one tree of calls, numbered in preorder, which compresses well and puts
//! each node's descendants side by side.

use hashbrown::HashMap;
use serde::Serialize;

use super::names::Names;
use crate::analysis::{CallId, Selection};
use crate::trace::{StackId, Table};

/// Node 0 is the root, and has no call.
#[derive(Serialize)]
pub(super) struct Tree {
    /// How many levels a node's parent lies above the node before it.
    rise: Vec<usize>,
    call: Vec<usize>,
    /// Only the chosen stacks have one.
    #[serde(skip)]
    pub node_of: Table<StackId, usize>,
}

impl Tree {
    pub fn new(selection: &Selection, names: &mut Names) -> Self {
        let (mut edges, node_of) = merge(selection);
        edges.sort_unstable();
        let children = |parent: usize| {
            let first = edges.partition_point(|&((it, _), _)| it < parent);
            edges[first..].iter().take_while(move |&&((it, _), _)| it == parent)
        };
        let (mut rise, mut call) = (vec![0], vec![0]);
        let mut numbers = vec![0; edges.len() + 1];
        let (mut path, mut risen) = (vec![children(0)], 0);
        while let Some(siblings) = path.last_mut() {
            if let Some(&((_, id), node)) = siblings.next() {
                numbers[node] = call.len();
                call.push(names.call(id));
                rise.push(std::mem::take(&mut risen));
                path.push(children(node));
            } else {
                path.pop();
                risen += 1;
            }
        }
        Self { rise, call, node_of: node_of.iter().map(|&node| numbers[node]).collect() }
    }
}

/// From a parent, by a call, to a node.
type Edge = ((usize, CallId), usize);

/// Gives inlined calls nodes of their own, and merges the addresses of one line.
fn merge(selection: &Selection) -> (Vec<Edge>, Table<StackId, usize>) {
    let trace = selection.trace;
    let mut needed: Table<StackId, bool> = trace.frames.iter().map(|_| false).collect();
    for (origin, _) in selection.origins() {
        needed[trace.origins[origin].stack] = true;
    }

    let mut edges = HashMap::new();
    let mut node_of: Table<StackId, usize> = trace.frames.iter().map(|_| 0).collect();
    for (stack, frame) in trace.with_callers(needed) {
        let calls = selection.profile.calls.at(frame.location).iter().rev();
        node_of[stack] = calls.fold(node_of[frame.parent], |parent, &call| {
            let next = edges.len() + 1;
            *edges.entry((parent, call)).or_insert(next)
        });
    }
    (edges.into_iter().collect(), node_of)
}
