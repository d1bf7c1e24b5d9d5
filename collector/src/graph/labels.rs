//! The types and weak references that the program has declared through `heaptrace.h`.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::trace::{Graph, NodeId, Strength, Time, TypeId};

/// What was declared of one block. A later block at its address differs in birth or size.
#[derive(Clone, Default)]
pub struct Label {
    pub born: Time,
    pub size: u64,
    pub type_name: Option<Arc<str>>,
    /// The offsets of its weak references.
    pub weak: BTreeSet<u32>,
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
            if label.weak.contains(&edge.offset) {
                edge.strength = Strength::Weak;
            }
        }
    }
}
