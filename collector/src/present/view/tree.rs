//! The chosen stacks as one tree of calls, numbered in preorder, which compresses well and puts
//! each node's descendants side by side.

use serde::Serialize;

use super::names::Names;
use crate::analysis::{CallTree, NodeId, Selection};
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
        let trace = selection.trace;
        let mut wanted: Table<StackId, bool> = trace.frames.iter().map(|_| false).collect();
        selection.origins().for_each(|(origin, _)| wanted[trace.origins[origin].stack] = true);
        let tree = CallTree::new(selection.profile, wanted, |call| call);

        let mut numbers: Table<NodeId, usize> = tree.nodes.iter().map(|_| 0).collect();
        let (mut rise, mut call, mut previous_depth) = (vec![0], vec![0], 0);
        for (node, id, depth) in tree.preorder(|call| call) {
            numbers[node] = call.len();
            call.push(names.call(id));
            rise.push(std::mem::replace(&mut previous_depth, depth) + 1 - depth);
        }
        Self { rise, call, node_of: tree.node_of.iter().map(|&node| numbers[node]).collect() }
    }
}
