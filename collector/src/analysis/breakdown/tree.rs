//! Stacks merged by function name into a tree, outermost first.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::analysis::{CallId, Metric, Selection};
use crate::trace::{Id, StackId, Table, ids};

ids! {
    NodeId;
}

impl NodeId {
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Copy, Default)]
pub struct Node {
    /// One of the merged calls; `None` at the root.
    pub call: Option<CallId>,
    pub parent: NodeId,
    /// The stacks that end here.
    pub own: u64,
    /// The stacks that end here or below.
    pub total: u64,
}

pub struct CallTree {
    pub nodes: Table<NodeId, Node>,
    /// All but the root, by parent and then largest first.
    order: Vec<NodeId>,
}

impl CallTree {
    /// Only stacks with a value take part.
    pub fn top_down(selection: &Selection, metric: Metric) -> Self {
        let (trace, calls) = (selection.trace, &selection.profile.calls);
        let mut values: Table<StackId, u64> = trace.frames.iter().map(|_| 0).collect();
        for (origin, figures) in selection.origins() {
            let value = &mut values[trace.origins[origin].stack];
            *value = value.saturating_add(figures.get(metric));
        }
        let needed = values.iter().map(|&value| value > 0).collect();

        let mut first_calls = HashMap::new();
        let namesakes: Table<CallId, CallId> = (calls.all().entries())
            .map(|(id, call)| *first_calls.entry(&*call.function).or_insert(id))
            .collect();

        let mut nodes = Table::from_iter([Node::default()]);
        let mut known = HashMap::new();
        let mut node_of: Table<StackId, NodeId> = values.iter().map(|_| NodeId::ROOT).collect();
        for (id, frame) in trace.with_callers(needed) {
            let mut parent = node_of[frame.parent];
            for &call in calls.at(frame.location).iter().rev() {
                parent = *known.entry((parent, namesakes[call])).or_insert_with(|| {
                    nodes.push(Node { call: Some(call), parent, own: 0, total: 0 })
                });
            }
            node_of[id] = parent;
            nodes[parent].own = values[id].saturating_add(nodes[parent].own);
        }
        Self::with_totals(nodes)
    }

    fn with_totals(mut nodes: Table<NodeId, Node>) -> Self {
        let mut order: Vec<_> = (1..nodes.len()).map(NodeId::from_index).collect();
        for &id in order.iter().rev() {
            let Node { parent, own, total, .. } = nodes[id];
            nodes[id].total = total.saturating_add(own);
            nodes[parent].total = nodes[parent].total.saturating_add(nodes[id].total);
        }
        order.sort_unstable_by_key(|&id| (nodes[id].parent, Reverse(nodes[id].total), id));
        Self { nodes, order }
    }

    /// Largest first.
    pub fn children(&self, parent: NodeId) -> &[NodeId] {
        let rest = &self.order[self.order.partition_point(|&id| self.nodes[id].parent < parent)..];
        &rest[..rest.partition_point(|&id| self.nodes[id].parent == parent)]
    }
}
