//! Which nodes lead to which.

use crate::trace::{Id, NodeId};

/// Marks `starts` and each node that steps lead to from them. A node that is marked already is not
/// followed again.
pub fn reach<Steps: Iterator<Item = NodeId>>(
    reached: &mut [bool],
    starts: impl Iterator<Item = NodeId>,
    steps: impl Fn(NodeId) -> Steps,
) {
    let mut is_new = |node: &NodeId| !std::mem::replace(&mut reached[node.index()], true);
    let mut pending: Vec<NodeId> = starts.filter(&mut is_new).collect();
    while let Some(node) = pending.pop() {
        pending.extend(steps(node).filter(&mut is_new));
    }
}
