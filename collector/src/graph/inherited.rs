//! Blocks that a child inherited through `fork` count in its parent only. But they may be what
//! holds the child's own, so those that lie between a root and an own block stay, without a size.

use super::reach::reach;
use crate::trace::{Edge, Graph, Id, Node, NodeId, OriginId, Table};

/// The nodes of origin `inherited` are the inherited ones. A root reaches each that `is_held`.
pub fn keep_only_links(graph: Graph, is_held: &[bool], inherited: OriginId) -> Graph {
    let is_own = |node: NodeId| graph.nodes[node].origin != inherited;
    let from_links = graph.edges.iter().filter(|&(from, _)| !is_own(from) && is_held[from.index()]);
    let mut backwards: Vec<_> = from_links.map(|(from, edge)| (edge.to, from)).collect();
    backwards.sort_unstable();
    let sources = |node: NodeId| {
        let later = backwards[backwards.partition_point(|it| it.0 < node)..].iter();
        later.take_while(move |it| it.0 == node).map(|it| it.1)
    };
    let mut is_kept = vec![false; graph.nodes.len()];
    reach(&mut is_kept, graph.nodes.entries().map(|it| it.0).filter(|&it| is_own(it)), sources);

    let mut kept = Graph::default();
    let keep = |(id, &node): (NodeId, &Node)| {
        let size = if is_own(id) { node.size } else { 0 };
        is_kept[id.index()].then(|| kept.nodes.push(Node { size, ..node }))
    };
    let places: Table<NodeId, Option<NodeId>> = graph.nodes.entries().map(keep).collect();
    let moved = |edge: &Edge| Some(Edge { to: places[edge.to]?, ..*edge });
    for (from, edge) in graph.edges.iter() {
        if let (Some(from), Some(edge)) = (places[from], moved(&edge)) {
            kept.edges.push(from, edge);
        }
    }
    for (id, root) in graph.roots.entries() {
        let mut edges = graph.root_edges.of(id).iter().filter_map(moved).peekable();
        if edges.peek().is_some() {
            let from = kept.roots.push(root.clone());
            edges.for_each(|edge| kept.root_edges.push(from, edge));
        }
    }
    Graph { fields: graph.fields, library_fields: graph.library_fields, ..kept }
}
