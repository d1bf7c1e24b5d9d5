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
    /// Only the chosen stacks have one. Those that are left out share the last.
    #[serde(skip)]
    pub node_of: Table<StackId, usize>,
    #[serde(skip)]
    pub left_out: usize,
}

impl Tree {
    /// Of at most `limit` stacks.
    pub fn new(selection: &Selection, limit: usize, names: &mut Names) -> Self {
        let (wanted, left_out) = selection.main_stacks(limit);
        let tree = CallTree::new(selection.profile, wanted.clone(), |call| call);

        let mut numbers: Table<NodeId, usize> = tree.nodes.iter().map(|_| 0).collect();
        let (mut rise, mut call, mut previous_depth) = (vec![0], vec![0], 0);
        for (node, id, depth) in tree.preorder(|call| call) {
            numbers[node] = call.len();
            call.push(names.call(id));
            rise.push(std::mem::replace(&mut previous_depth, depth) + 1 - depth);
        }
        if left_out > 0 {
            call.push(names.marker("[smaller stacks]", "the page leaves out their frames"));
            rise.push(previous_depth);
        }
        let number = |(id, &node)| if wanted[id] { numbers[node] } else { call.len() - 1 };
        let node_of = tree.node_of.entries().map(number).collect();
        Self { rise, call, node_of, left_out }
    }
}
