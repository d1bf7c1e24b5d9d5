//! The snapshot's nodes and edges: first the groups of roots, then roots, blocks, and the further
//! pieces of blocks whose size does not fit in 32 bits.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::rows::Rows;
use super::trace_tree::TraceTree;
use crate::analysis::heap::{Heap, Source};
use crate::present::export::strings::Strings;
use crate::trace::{FieldId, Id, NodeId, RootKind, Table};

pub const NODE_FIELDS: [&str; 6] =
    ["type", "name", "id", "self_size", "edge_count", "trace_node_id"];
pub const NODE_TYPES: [&str; 10] = [
    "hidden",
    "array",
    "string",
    "object",
    "code",
    "closure",
    "regexp",
    "number",
    "native",
    "synthetic",
];
pub const EDGE_TYPES: [&str; 7] =
    ["context", "element", "property", "internal", "hidden", "shortcut", "weak"];
const NATIVE: u64 = 8;
const SYNTHETIC: u64 = 9;
const ELEMENT: u64 = 1;
const PROPERTY: u64 = 2;
const WEAK: u64 = 6;

/// The largest size of a node.
const PIECE: u64 = u32::MAX as u64;
const MAX_PIECES: u64 = 1 << 16;
/// Unnamed pointers this far into a block are taken for the elements of an array.
const ARRAY_OFFSET: u32 = 512;

/// A node of size 0 that only holds others.
struct Group {
    name: u64,
    members: Vec<Member>,
}

enum Member {
    Group(u32),
    Source(Source),
}

pub struct Nodes<'a> {
    heap: &'a Heap<'a>,
    tree: &'a TraceTree,
    groups: Vec<Group>,
    root_names: Vec<u64>,
    class_names: Vec<u64>,
    classes: Table<NodeId, u32>,
    /// Replaces the graph's ids where they have outgrown 32 bits.
    ranks: Option<Table<NodeId, u32>>,
    /// The further pieces of large blocks, each with its block and its size.
    pieces: Vec<(NodeId, u64)>,
}

impl<'a> Nodes<'a> {
    pub fn new(heap: &'a Heap, tree: &'a TraceTree, strings: &mut Strings) -> Result<Self> {
        let graph = &heap.reach.graph;
        let groups = groups(heap, strings);
        let root_names = graph.roots.iter().map(|root| match &root.thread {
            Some(thread) => strings.add(&format!("{} (thread {thread})", root.name)),
            None => strings.add(&root.name),
        });
        let root_names = root_names.collect();
        let classes = heap.class_names();
        // DevTools takes a name that starts with `<` for a tag, and cuts it at its first space.
        let class_names = classes.all.iter().map(|(name, _)| match name.starts_with('<') {
            true => strings.add(&format!(" {name}")),
            false => strings.add(name),
        });
        let mut pieces = Vec::new();
        for (id, node) in graph.nodes.entries().filter(|&(id, _)| heap.counts(id)) {
            let rest = node.size.saturating_sub(PIECE);
            ensure!(pieces.len() as u64 + rest / PIECE < MAX_PIECES, "the blocks are too large");
            pieces.extend((0..rest.div_ceil(PIECE)).map(|n| (id, PIECE.min(rest - n * PIECE))));
        }
        let ranks = graph.ids.iter().any(|&id| id > PIECE / 2).then(|| {
            let sorted = graph.ids.iter().copied().sorted_unstable().collect_vec();
            graph.ids.iter().map(|id| sorted.partition_point(|it| it < id) as u32).collect()
        });
        let (class_names, classes) = (class_names.collect(), classes.of_node);
        Ok(Self { heap, tree, groups, root_names, class_names, classes, ranks, pieces })
    }

    /// The number of nodes and the number of edges.
    pub fn counts(&self) -> (u64, u64) {
        let graph = &self.heap.reach.graph;
        let members: usize = self.groups.iter().map(|group| group.members.len()).sum();
        let edges = members + graph.root_edges.all().len() + graph.edges.all().len();
        ((self.first_piece() + self.pieces.len()) as u64, (edges + self.pieces.len()) as u64)
    }

    /// Blocks have odd ids, which are the ones that a timeline shows. Other nodes have even ones.
    pub fn id(&self, node: NodeId) -> u64 {
        let own = self.heap.reach.graph.ids[node];
        self.ranks.as_ref().map_or(own, |ranks| ranks[node].into()) * 2 + 1
    }

    pub fn write_nodes(&self, rows: &mut Rows<impl Write>) -> Result<()> {
        let (heap, graph) = (self.heap, &self.heap.reach.graph);
        let mut even_ids = (2..).step_by(2);
        let groups = self.groups.iter().map(|group| (group.name, group.members.len()));
        let roots = (graph.roots.entries())
            .map(|(id, _)| (self.root_names[id.index()], graph.root_edges.of(id).len()));
        for ((name, edges), id) in groups.chain(roots).zip(&mut even_ids) {
            rows.add([SYNTHETIC, name, id, 0, edges as u64, 0])?;
        }
        let name = |node: NodeId| self.class_names[self.classes[node] as usize];
        let stack = |node: NodeId| {
            self.tree.id(heap.selection.trace.origins[graph.nodes[node].origin].stack)
        };
        for (id, node) in graph.nodes.entries() {
            let edges = (graph.edges.of(id).len() + self.pieces_of(id).len()) as u64;
            let (size, stack) =
                if heap.counts(id) { (node.size.min(PIECE), stack(id)) } else { (0, 0) };
            rows.add([NATIVE, name(id), self.id(id), size, edges, stack])?;
        }
        (self.pieces.iter().zip(even_ids))
            .try_for_each(|(&(of, size), id)| rows.add([NATIVE, name(of), id, size, 0, stack(of)]))
    }

    pub fn write_edges(&self, rows: &mut Rows<impl Write>, strings: &mut Strings) -> Result<()> {
        let (reach, graph) = (&self.heap.reach, &self.heap.reach.graph);
        let at = |position: usize| (position * NODE_FIELDS.len()) as u64;
        for group in &self.groups {
            (1..).zip(&group.members).try_for_each(|(index, member)| match *member {
                Member::Group(group) => rows.add([ELEMENT, index, at(group as usize)]),
                Member::Source(source) => rows.add([ELEMENT, index, at(self.position(source))]),
            })?;
        }
        let fields: Table<FieldId, u64> = graph.fields.iter().map(|it| strings.add(it)).collect();
        let offsets: Vec<_> = (0..ARRAY_OFFSET).map(|it| strings.add(&format!("+{it}"))).collect();
        let (element, rest) = (strings.add("[]"), strings.add("(rest of the block)"));
        let roots = graph.roots.entries().map(|(id, _)| Source::Root(id));
        for source in roots.chain(graph.nodes.entries().map(|(id, _)| Source::Block(id))) {
            for (edge, retains) in reach.edges(source) {
                let name = match edge.field {
                    FieldId::NONE => offsets.get(edge.offset as usize).copied().unwrap_or(element),
                    field => fields[field],
                };
                let to = at(self.position(Source::Block(edge.to)));
                rows.add([if retains { PROPERTY } else { WEAK }, name, to])?;
            }
            if let Source::Block(node) = source {
                (self.pieces_of(node))
                    .try_for_each(|it| rows.add([PROPERTY, rest, at(self.first_piece() + it)]))?;
            }
        }
        Ok(())
    }

    fn position(&self, source: Source) -> usize {
        match source {
            Source::Root(root) => self.groups.len() + root.index(),
            Source::Block(node) => self.groups.len() + self.root_names.len() + node.index(),
        }
    }

    fn first_piece(&self) -> usize {
        self.groups.len() + self.root_names.len() + self.classes.len()
    }

    fn pieces_of(&self, node: NodeId) -> std::ops::Range<usize> {
        self.pieces.partition_point(|it| it.0 < node)
            ..self.pieces.partition_point(|it| it.0 <= node)
    }
}

fn groups(heap: &Heap, strings: &mut Strings) -> Vec<Group> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (id, root) in heap.reach.graph.roots.entries() {
        let name = match root.kind {
            RootKind::Global => "(Globals)",
            RootKind::ThreadLocal => "(Thread-locals)",
            RootKind::Stack => "(Stacks)",
            RootKind::Register => "(Registers)",
            RootKind::Mapping => "(Mappings)",
            RootKind::Untracked => "(Untracked memory)",
            RootKind::Task => "(Tasks)",
        };
        kinds.entry(name).or_default().push(Member::Source(Source::Root(id)));
    }
    let lost = if heap.info.proves_leaks() { "(Leaked)" } else { "(Unknown holders)" };
    let heads = heap.reach.leaks().map(|leak| Member::Source(Source::Block(leak[0])));
    kinds.insert(lost, heads.collect());
    let top = [
        ("", vec![Member::Group(1)]),
        ("(GC roots)", (2..).take(kinds.len()).map(Member::Group).collect()),
    ];
    let all = top.into_iter().chain(kinds);
    all.map(|(name, members)| Group { name: strings.add(name), members }).collect()
}
