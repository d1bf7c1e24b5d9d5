//! A graph's blocks, grouped by their kind and by the set of retainers that point to them.
//!
//! The caller says what the kind `K` of a block is, such as its stack and type.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashMap;

use super::links::{Links, clip};
use crate::trace::{Edge, FieldId, Graph, Node, NodeId, RootId, Table, Time};

pub struct Retention<K> {
    pub kind: K,
    /// How many of the blocks were born at each time.
    pub births: BTreeMap<u64, u64>,
    pub retainers: Vec<Retainer<K>>,
}

/// The kind of a block that points, and the name of its field. A root has the default kind.
pub type Retainer<K> = (K, Arc<str>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder<K> {
    Root(RootId),
    Block(K),
}

/// The groups of the blocks that pass `keep`, in no order. `birth` rounds a time of birth.
pub fn retentions<K: Copy + Default + Eq + Hash>(
    graph: &Graph,
    kinds: &Table<NodeId, K>,
    birth: impl Fn(Time) -> u64,
    keep: impl Fn(&Node) -> bool,
) -> Vec<Retention<K>> {
    let (retainers, links) = retainers(graph, kinds);
    let (mut rest, mut set) = (&links[..], Vec::new());
    let mut groups = HashMap::<K, HashMap<Vec<u32>, BTreeMap<u64, u64>>>::new();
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
    let retainers = |set: Vec<u32>| set.iter().map(|&it| retainers[it as usize].clone()).collect();
    let groups =
        groups.into_iter().flat_map(|(kind, sets)| sets.into_iter().map(move |it| (kind, it)));
    groups
        .map(|(kind, (set, births))| Retention { kind, births, retainers: retainers(set) })
        .collect()
}

/// The different retainers, and pairs of a block and the index of one of its retainers, sorted.
fn retainers<K: Copy + Default + Eq + Hash>(
    graph: &Graph,
    kinds: &Table<NodeId, K>,
) -> (Vec<Retainer<K>>, Vec<(NodeId, u32)>) {
    let edges = || {
        let roots = graph.root_edges.iter().map(|(root, edge)| (Holder::Root(root), edge));
        let blocks = graph.edges.iter().filter(|&(from, edge)| from != edge.to);
        let all = roots.chain(blocks.map(|(from, edge)| (Holder::Block(kinds[from]), edge)));
        all.filter(|(_, edge)| edge.is_firm())
    };
    let mut fields = HashMap::<_, Links>::new();
    edges()
        .for_each(|(holder, edge)| fields.entry((holder, kinds[edge.to])).or_default().add(edge));

    let (mut retainers, mut by_name, mut by_edge) = (Vec::new(), HashMap::new(), HashMap::new());
    let links = edges().map(|(holder, edge)| {
        let plain = edge.field == FieldId::NONE && !fields[&(holder, kinds[edge.to])].is_array();
        let offset = plain.then_some(edge.offset);
        let retainer = by_edge.entry((holder, edge.field, offset)).or_insert_with(|| {
            *by_name.entry(named(graph, holder, edge, offset)).or_insert_with_key(|retainer| {
                retainers.push(retainer.clone());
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

fn named<K: Default>(
    graph: &Graph,
    holder: Holder<K>,
    edge: Edge,
    offset: Option<u32>,
) -> Retainer<K> {
    let (kind, field) = match (holder, edge.field, offset) {
        (Holder::Root(id), ..) => {
            let root = &graph.roots[id];
            (K::default(), format!("{} {}", root.kind.name(), clip(&root.name)))
        }
        (Holder::Block(kind), FieldId::NONE, Some(offset)) => (kind, format!("[{offset}]")),
        (Holder::Block(kind), FieldId::NONE, None) => (kind, "[]".into()),
        (Holder::Block(kind), field, _) => (kind, clip(&graph.fields[field]).into()),
    };
    (kind, field.into())
}
