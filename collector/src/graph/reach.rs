//! Which nodes lead to which.

use crate::trace::{Id, NodeId};

/// For each of `count` nodes, whether steps lead to it from one of `starts`.
pub fn reach<Steps: Iterator<Item = NodeId>>(
    count: usize,
    starts: impl Iterator<Item = NodeId>,
    steps: impl Fn(NodeId) -> Steps,
) -> Vec<bool> {
    let mut reached = vec![false; count];
    let mut is_new = |node: &NodeId| !std::mem::replace(&mut reached[node.index()], true);
    let mut pending: Vec<NodeId> = starts.filter(&mut is_new).collect();
    while let Some(node) = pending.pop() {
        pending.extend(steps(node).filter(&mut is_new));
    }
    reached
}
