//! The rows of the retentions stream: a graph's blocks, grouped by stack, type and retainers.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::rows::{BirthRow, FrameId, RetainerRow, RetentionRow};
use crate::analysis::heap::{Links, clip};
use crate::trace::{Edge, FieldId, Graph, Node, NodeId, RootId, Table, Time, TypeId};

/// The stack and type of a block.
pub type Kind = (FrameId, TypeId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Root(RootId),
    Block(Kind),
}

/// `birth` gives a time as the streams have it.
pub fn rows(
    graph: &Graph,
    time: u64,
    kinds: &Table<NodeId, Kind>,
    birth: impl Fn(Time) -> u64,
    keep: impl Fn(&Node) -> bool,
) -> Vec<RetentionRow> {
    let (retainers, links) = retainers(graph, kinds);
    let (mut rest, mut set) = (&links[..], Vec::new());
    let mut groups = HashMap::<Kind, HashMap<Vec<u32>, BTreeMap<u64, u64>>>::new();
    for (id, node) in graph.nodes.entries() {
        set.clear();
        set.extend(rest.iter().take_while(|link| link.0 == id).map(|link| link.1));
        rest = &rest[set.len()..];
        if !keep(node) {
            continue;
        }
        let births = groups.entry(kinds[id]).or_default().entry_ref(&set[..]).or_default();
        *births.entry(birth(node.born)).or_default() += 1;
    }
    let mut rows = Vec::new();
    for ((stack_id, type_id), sets) in groups {
        rows.extend(sets.into_iter().map(|(set, births)| RetentionRow {
            time,
            stack_id,
            type_id,
            n: births.len(),
            births: births.into_iter().map(|(birth, count)| BirthRow { birth, count }).collect(),
            retainers: set.into_iter().map(|it| retainers[it as usize].clone()).collect(),
        }));
    }
    rows.sort_unstable();
    rows
}

/// The different retainers, and which block has which, sorted by block.
fn retainers(graph: &Graph, kinds: &Table<NodeId, Kind>) -> (Vec<RetainerRow>, Vec<(NodeId, u32)>) {
    let edges = || {
        let roots = graph.root_edges.iter().map(|(root, edge)| (Holder::Root(root), edge));
        let blocks = graph.edges.iter().filter(|&(from, edge)| from != edge.to);
        let all = roots.chain(blocks.map(|(from, edge)| (Holder::Block(kinds[from]), edge)));
        all.filter(|(_, edge)| !edge.weak)
    };
    let mut ways = HashMap::<_, Links>::new();
    edges().for_each(|(holder, edge)| ways.entry((holder, kinds[edge.to])).or_default().add(edge));

    let (mut retainers, mut by_row, mut by_edge) = (Vec::new(), HashMap::new(), HashMap::new());
    let links = edges().map(|(holder, edge)| {
        let plain = edge.field == FieldId::NONE && !ways[&(holder, kinds[edge.to])].is_array();
        let offset = plain.then_some(edge.offset);
        let retainer = by_edge.entry((holder, edge.field, offset)).or_insert_with(|| {
            *by_row.entry(row(graph, holder, edge, offset)).or_insert_with_key(|row| {
                retainers.push(row.clone());
                retainers.len() as u32 - 1
            })
        });
        (edge.to, *retainer)
    });
    let mut links: Vec<_> = links.collect();
    links.sort_unstable();
    links.dedup();
    (retainers, links)
}

fn row(graph: &Graph, holder: Holder, edge: Edge, offset: Option<u32>) -> RetainerRow {
    let ((retainer_stack_id, retainer_type_id), field) = match (holder, edge.field, offset) {
        (Holder::Root(id), ..) => {
            let root = &graph.roots[id];
            (Kind::default(), format!("{} {}", root.kind.name(), clip(&root.name)))
        }
        (Holder::Block(kind), FieldId::NONE, Some(offset)) => (kind, format!("[{offset}]")),
        (Holder::Block(kind), FieldId::NONE, None) => (kind, "[]".into()),
        (Holder::Block(kind), field, _) => (kind, clip(&graph.fields[field]).into()),
    };
    RetainerRow { retainer_stack_id, retainer_type_id, field: field.into() }
}
