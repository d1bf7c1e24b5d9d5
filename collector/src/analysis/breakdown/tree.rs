//! Stacks merged into a tree of calls, outermost first. An inlined call is a node of its own.

use std::hash::Hash;

use hashbrown::HashMap;

use crate::analysis::{CallId, Metric, Profile, Selection};
use crate::trace::{StackId, Table, ids};

ids! {
    NodeId;
}

impl NodeId {
    pub const ROOT: Self = Self(0);
}

pub struct CallTree {
    /// Each node's parent, and the first of the calls that it merges. The root's mean nothing.
    pub nodes: Table<NodeId, (NodeId, CallId)>,
    /// The root for a stack that is not in the tree.
    pub node_of: Table<StackId, NodeId>,
}

impl CallTree {
    /// The tree of the `wanted` stacks. Calls from one node are merged if they have the same `key`.
    pub fn new<K: Eq + Hash>(
        profile: &Profile,
        wanted: Table<StackId, bool>,
        mut key: impl FnMut(CallId) -> K,
    ) -> Self {
        let (mut nodes, mut known) = (Table::from_iter([Default::default()]), HashMap::new());
        let mut node_of: Table<StackId, NodeId> = wanted.iter().map(|_| NodeId::ROOT).collect();
        for (id, frame) in profile.trace.with_callers(wanted) {
            let calls = profile.calls.at(frame.location).iter().rev();
            node_of[id] = calls.fold(node_of[frame.parent], |parent, &call| {
                *known.entry((parent, key(call))).or_insert_with(|| nodes.push((parent, call)))
            });
        }
        Self { nodes, node_of }
    }

    /// Merges by function name the stacks that have any of a metric. Also gives, for each node, the
    /// sum over the stacks that end there.
    pub fn by_name(selection: &Selection, metric: Metric) -> (Self, Table<NodeId, u64>) {
        let (trace, calls) = (selection.trace, &selection.profile.calls);
        let values =
            || selection.origins().map(|(id, it)| (trace.origins[id].stack, it.get(metric)));
        let mut wanted: Table<StackId, bool> = trace.frames.iter().map(|_| false).collect();
        values().for_each(|(stack, value)| wanted[stack] |= value > 0);

        let mut first_calls = HashMap::new();
        let first_of_name: Table<CallId, CallId> = (calls.all.entries())
            .map(|(id, call)| *first_calls.entry(&*call.function).or_insert(id))
            .collect();
        let tree = Self::new(selection.profile, wanted, |call| first_of_name[call]);
        let mut sums: Table<NodeId, u64> = tree.nodes.iter().map(|_| 0).collect();
        for (stack, value) in values() {
            sums[tree.node_of[stack]] = sums[tree.node_of[stack]].saturating_add(value);
        }
        (tree, sums)
    }

    /// All nodes but the root, each with its call and its depth from 1, and followed by its
    /// descendants. Siblings are in the order of `key`, and then in that of their ids.
    pub fn preorder<K: Ord>(
        &self,
        key: impl Fn(CallId) -> K,
    ) -> impl Iterator<Item = (NodeId, CallId, usize)> {
        let mut sorted = Vec::from_iter(self.nodes.entries().skip(1).map(|(id, &node)| (node, id)));
        sorted.sort_unstable_by_key(|&((parent, call), id)| (parent, key(call), id));
        let mut pending = vec![(NodeId::ROOT, CallId::default(), 0)];
        let nodes = std::iter::from_fn(move || {
            let (id, call, depth) = pending.pop()?;
            let rest = &sorted[sorted.partition_point(|&((parent, _), _)| parent < id)..];
            let children = &rest[..rest.iter().take_while(|it| it.0.0 == id).count()];
            pending.extend(children.iter().rev().map(|&((_, call), id)| (id, call, depth + 1)));
            Some((id, call, depth))
        });
        nodes.skip(1)
    }
}
