//! What the program has said through `heaptrace.h`: its pools' blocks, types and weak references.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::trace::{Graph, Node, NodeId, Time, TypeId};

/// It belongs to the block with this time of birth and size.
#[derive(Clone, Default)]
pub struct Label {
    pub born: Time,
    pub size: u64,
    pub type_name: Option<Arc<str>>,
    /// The offsets of its weak references.
    pub weak: BTreeSet<u32>,
}

/// Adds those of the pools' blocks that overlap no other node. Both lists are sorted.
pub fn add_pooled(nodes: &mut Vec<Node>, mut pooled: Vec<Node>) {
    let end_of = |node: &Node| node.address + node.size.max(1);
    let mut end = 0;
    pooled.retain(|block| {
        let before = &nodes[..nodes.partition_point(|node| node.address < end_of(block))];
        let is_free =
            end <= block.address && before.last().is_none_or(|node| end_of(node) <= block.address);
        end = if is_free { end_of(block) } else { end };
        is_free
    });
    if !pooled.is_empty() {
        nodes.append(&mut pooled);
        nodes.sort_by_key(|node| node.address);
    }
}

pub fn apply(graph: &mut Graph, labels: &[(u64, Label)], mut type_id: impl FnMut(&str) -> TypeId) {
    for (address, label) in labels {
        let Ok(index) = graph.nodes.binary_search_by_key(address, |node| node.address) else {
            continue;
        };
        let id = NodeId(index as u32);
        let node = &mut graph.nodes[id];
        if (node.born, node.size) != (label.born, label.size) {
            continue;
        }
        node.type_id = label.type_name.as_deref().map_or(node.type_id, &mut type_id);
        for edge in graph.edges.of_mut(id) {
            edge.weak |= label.weak.contains(&edge.offset);
        }
    }
}
