//! The objects on a program's own free list keep the pointers that they had while in use.
//!
//! Only its name tells such a list from any other. It holds its members like any list, but what
//! leads from it to a block that is *in use*, which is one held in another way, counts as weak.

use super::reach::Source;
use crate::trace::variable_names::is_free_list;
use crate::trace::{Edge, FieldId, Graph, NodeId, Root, RootId, RootKind, Strength, Table, TypeId};

/// Pointers among unreachable blocks stay as they are, so no name changes a leak.
pub fn weaken(graph: &mut Graph) {
    let names = Names::new(graph);
    let heads = names.heads(graph);
    if heads.is_empty() {
        return;
    }
    let in_use = in_use(graph, &names, &members(graph, heads));
    let weaken = |edges: &mut [Edge], from: Source, all: bool| {
        for edge in edges.iter_mut().filter(|it| in_use[it.to] && (all || names.has(from, it))) {
            edge.strength = edge.strength.max(Strength::Weak);
        }
    };
    for (root, _) in names.roots.entries() {
        weaken(graph.root_edges.of_mut(root), Source::Root(root), false);
    }
    for (node, &is_in_use) in in_use.entries() {
        weaken(graph.edges.of_mut(node), Source::Block(node), !is_in_use);
    }
}

/// Which variables and fields are called free lists.
struct Names {
    roots: Table<RootId, bool>,
    fields: Table<FieldId, bool>,
}

impl Names {
    fn new(graph: &Graph) -> Self {
        let of_field = |name: &String| name.split_once('.').is_some_and(|it| is_free_list(it.1));
        Self {
            roots: graph.roots.iter().map(Root::is_free_list).collect(),
            fields: graph.fields.iter().map(of_field).collect(),
        }
    }

    fn has(&self, from: Source, edge: &Edge) -> bool {
        self.fields[edge.field] || matches!(from, Source::Root(root) if self.roots[root])
    }

    fn heads(&self, graph: &Graph) -> Vec<Edge> {
        let of_roots = graph.root_edges.iter().filter(|it| self.has(Source::Root(it.0), &it.1));
        let of_blocks = graph.edges.all().iter().filter(|it| self.fields[it.field]);
        of_roots.map(|it| it.1).chain(of_blocks.copied()).filter(Edge::is_firm).collect()
    }
}

/// The blocks that the heads lead to, through containers or by one link between like blocks.
fn members(graph: &Graph, heads: Vec<Edge>) -> Table<NodeId, bool> {
    let mut members: Table<NodeId, bool> = vec![false; graph.nodes.len()].into();
    // A pointer into the middle is to a part of an arena, which has an owner of its own.
    let mut pending =
        Vec::from_iter(heads.iter().filter(|it| !it.interior).map(|it| (it.to, None)));
    while let Some((node, offset)) = pending.pop() {
        if std::mem::replace(&mut members[node], true) {
            continue;
        }
        let edges = graph.edges.of(node).iter().filter(|it| it.is_firm() && it.to != node);
        let inner = edges.clone().filter(|it| graph.is_library(it.field));
        pending.extend(inner.map(|it| (it.to, None)));
        let is_called = |edge: &Edge, word| {
            graph.fields[edge.field].rsplit('.').next().is_some_and(|it| it.contains(word))
        };
        let links = edges.filter(|it| {
            let (from, to) = (&graph.nodes[node], &graph.nodes[it.to]);
            let is_typed = from.type_id != TypeId::UNKNOWN && to.type_id != TypeId::UNKNOWN;
            (if is_typed { from.type_id == to.type_id } else { from.size == to.size })
                && offset.map_or_else(|| !is_called(it, "prev"), |offset| offset == it.offset)
        });
        let link = links.min_by_key(|it| (!is_called(it, "free"), !is_called(it, "next")));
        pending.extend(link.map(|it| (it.to, Some(it.offset))));
    }
    members
}

/// What the roots hold without the free lists, and without the cursors that frames have on members.
fn in_use(graph: &Graph, names: &Names, members: &Table<NodeId, bool>) -> Table<NodeId, bool> {
    let holds = |from, edge: &Edge| edge.is_firm() && !names.has(from, edge);
    let starts = graph.root_edges.iter().filter(|&(root, edge)| {
        let is_passing = matches!(graph.roots[root].kind, RootKind::Stack | RootKind::Register);
        holds(Source::Root(root), &edge) && !(is_passing && members[edge.to])
    });
    let mut pending = Vec::from_iter(starts.map(|it| it.1.to));
    let mut in_use: Table<NodeId, bool> = vec![false; graph.nodes.len()].into();
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut in_use[node], true) {
            let edges = graph.edges.of(node).iter().filter(|it| holds(Source::Block(node), it));
            pending.extend(edges.map(|it| it.to));
        }
    }
    in_use
}
