//! Tells the pointers that merely look into a block from those that own it.
//!
//! Whoever frees a block needs its start. So where no type says otherwise, a pointer into the middle
//! of a structure is a *cursor* if something else points to its start. So is a pointer that picks
//! out one member of a large table, if the shortest path to that table leads through its members.
//! And so is a field that looks into a block whose start its own block has, as a map's key may.

use hashbrown::{HashMap, HashSet};

use super::ancestry::Ancestry;
use super::kinds::Kind;
use super::reach::{Reach, Source};
use crate::trace::{Edge, FieldId, NodeId, Table};

/// A table has so many members at least, and so many times as many as a kind of cursor points to.
const TABLE: usize = 32;
/// In a block with more pointers, one is not compared with the others.
const MOST_POINTERS: usize = 16;

pub struct Cursors {
    /// For each block, whether it has pointers both to its start and into its middle.
    has_both: Table<NodeId, bool>,
    into_tables: HashSet<(Source, NodeId)>,
    views: HashSet<FieldId>,
}

impl Cursors {
    pub fn new(reach: &Reach, ancestry: &Ancestry, kind: impl Fn(NodeId) -> Kind) -> Self {
        let mut found: Table<NodeId, [bool; 2]> = vec![[false; 2]; reach.graph.nodes.len()].into();
        let mut views = HashSet::new();
        for from in reach.sources() {
            for (edge, retains) in reach.edges(from) {
                if retains && edge.is_firm() && !ancestry.leads_back(from, edge.to) {
                    found[edge.to][usize::from(edge.interior)] = true;
                    views.extend(is_view(reach, from, edge).then_some(edge.field));
                }
            }
        }
        // Text is often held from behind its header, and a pointer to its start may be a leftover.
        let is_structure = |node| reach.retained_from(Source::Block(node)).next().is_some();
        let has_both = found.entries().map(|(node, &it)| it == [true; 2] && is_structure(node));
        Self {
            has_both: has_both.collect(),
            into_tables: into_tables(reach, ancestry, kind),
            views,
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_both.contains(&true) && self.into_tables.is_empty()
    }

    pub fn has(&self, from: Source, edge: Edge) -> bool {
        edge.interior
            && self.has_both[edge.to]
            && (edge.field == FieldId::NONE || self.views.contains(&edge.field))
            || self.into_tables.contains(&(from, edge.to))
    }
}

/// Whether a field points into a block, and another field of its holder to the start.
fn is_view(reach: &Reach, from: Source, edge: Edge) -> bool {
    let is_owner = |it: &Edge| {
        it.to == edge.to
            && !it.interior
            && it.is_firm()
            && ![FieldId::NONE, edge.field].contains(&it.field)
    };
    let Source::Block(from) = from else { return false };
    edge.interior && edge.field != FieldId::NONE && {
        let all = reach.graph.edges.of(from);
        all.len() <= MOST_POINTERS && all.iter().any(is_owner)
    }
}

fn into_tables(
    reach: &Reach,
    ancestry: &Ancestry,
    kind: impl Fn(NodeId) -> Kind,
) -> HashSet<(Source, NodeId)> {
    let targets = |node| reach.retained_from(Source::Block(node));
    // Each member with the size of its table. Those that are chained to a bucket's first count too.
    let mut members = HashMap::new();
    for &table in reach.reachable().iter().filter(|&&it| reach.graph.edges.of(it).len() >= TABLE) {
        let is_on_path =
            |&it: &NodeId| it != table && ancestry.leads_back(Source::Block(table), it);
        let Some(member) = targets(table).find(is_on_path).map(&kind) else { continue };
        let firsts = HashSet::<_>::from_iter(targets(table).filter(|&it| kind(it) == member));
        for &first in firsts.iter().filter(|_| firsts.len() >= TABLE) {
            if members.insert(first, firsts.len()).is_none() {
                let chained = targets(first).filter(|&it| kind(it) == member);
                members.extend(chained.map(|it| (it, firsts.len())));
            }
        }
    }
    let mut alike = HashMap::<_, Vec<_>>::new();
    for from in reach.sources().take_while(|_| !members.is_empty()) {
        let source = match from {
            Source::Block(node) => Ok(kind(node)),
            Source::Root(root) => Err(root),
        };
        for to in reach.retained_from(from).filter(|it| members.contains_key(it)) {
            if source != Ok(kind(to)) {
                alike.entry((source, kind(to))).or_default().push((from, to));
            }
        }
    }
    let few =
        alike.values().flat_map(|all| all.iter().filter(|it| all.len() * TABLE <= members[&it.1]));
    few.copied().collect()
}
