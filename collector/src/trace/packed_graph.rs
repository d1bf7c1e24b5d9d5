//! Graphs as the trace stores them: a run of `GraphPart` records, closed by a `Graph` record.
//!
//! Each part is compressed by itself and stays so when the trace is loaded. Parts come in the
//! order of [`Part`]'s variants.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::backing::{Backing, Stored};
use super::columns::{self, Row};
use super::file::unpack;
use super::{
    Edge, Edges, FieldId, Graph, GraphInfo, GraphPart, Id, Node, NodeId, OriginId, Record, Root,
    Strength, Time, TypeId,
};
use crate::system::spill;

/// The most nodes or edges in one part.
const ROWS: usize = 1 << 14;
/// The most roots or field names in one part.
const NAMES: usize = 1 << 10;
/// A part is padded so that it expands no more than this.
const EXPANSION_LIMIT: usize = 16;
/// About what a search of a graph takes for each block, beside the graph.
const SEARCHED_BLOCK: usize = 48;
/// Bits of an edge's label, on either side of its field.
const WEAK: u64 = 1 << 1;
const DOUBTFUL: u64 = 1 << 18;

#[derive(Serialize, Deserialize)]
enum Part {
    Fields(Vec<String>),
    Roots(Vec<Root>),
    Nodes(#[serde(with = "columns")] Vec<(u64, Node)>),
    RootEdges(#[serde(with = "columns")] Vec<Link>),
    Edges(#[serde(with = "columns")] Vec<Link>),
    LibraryFields(Vec<FieldId>),
}

/// An edge and the index of its source.
struct Link(usize, Edge);

#[derive(Clone, Debug)]
pub struct PackedGraph {
    pub info: GraphInfo,
    pub(super) parts: Vec<Stored<GraphPart>>,
}

impl PackedGraph {
    pub fn new(info: GraphInfo, graph: &Graph) -> Self {
        let fields = graph.fields.split_at(1).1.chunks(NAMES).map(|it| Part::Fields(it.to_vec()));
        let nodes = graph.ids.iter().copied().zip(graph.nodes.iter().copied());
        let parts = fields
            .chain(graph.roots.chunks(NAMES).map(|roots| Part::Roots(roots.to_vec())))
            .chain(batches(nodes).map(Part::Nodes))
            .chain(links(&graph.root_edges).map(Part::RootEdges))
            .chain(links(&graph.edges).map(Part::Edges))
            .chain(graph.library_fields.chunks(ROWS).map(|it| Part::LibraryFields(it.to_vec())));
        Self::from_parts(info, parts.map(|part| pack(&part)))
    }

    pub fn from_parts(info: GraphInfo, parts: impl IntoIterator<Item = GraphPart>) -> Self {
        Self { info, parts: parts.into_iter().map(Stored::Held).collect() }
    }

    /// For a graph that was made, not loaded. The origins and types of its nodes must be defined
    /// before these are written.
    pub fn into_records(self) -> impl Iterator<Item = Record> {
        let record = |part| match part {
            Stored::Held(part) => Record::GraphPart(part),
            Stored::InFile(_) => unreachable!("only a loaded graph has parts in a file"),
        };
        self.parts.into_iter().map(record).chain([Record::Graph(self.info)])
    }

    /// `resolve` gives a node the ids that it has in memory, or `None` if they are undefined.
    pub(super) fn unpack_from(
        &self,
        backing: &Backing,
        resolve: impl Fn(Node) -> Option<Node>,
    ) -> Result<Graph> {
        let (mut graph, mut total) = (Graph::default(), 0);
        let mut reader = backing.rereader();
        for part in &self.parts {
            let part = reader.get(part, |record| match record {
                Record::GraphPart(part) => Some(part),
                _ => None,
            })?;
            add(&mut graph, &part, &resolve, &mut total).context("the heap graph is damaged")?;
            spill::check()?;
        }
        spill::ensure_room(graph.nodes.len() * SEARCHED_BLOCK)?;
        Ok(graph)
    }
}

fn links<I: Id>(edges: &Edges<I>) -> impl Iterator<Item = Vec<Link>> {
    batches(edges.iter().map(|(from, edge)| Link(from.index(), edge)))
}

fn batches<T>(mut rows: impl Iterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    std::iter::repeat_with(move || rows.by_ref().take(ROWS).collect::<Vec<_>>())
        .take_while(|batch| !batch.is_empty())
}

fn pack(part: &Part) -> GraphPart {
    let bytes = postcard::to_stdvec(part).expect("a part can be encoded");
    let mut packed = zstd::bulk::compress(&bytes, 1).expect("any bytes can be compressed");
    packed.resize(packed.len().max(bytes.len().div_ceil(EXPANSION_LIMIT)), 0);
    packed.shrink_to_fit();
    GraphPart(packed)
}

/// `total` is the size of the nodes so far.
fn add(
    graph: &mut Graph,
    GraphPart(packed): &GraphPart,
    resolve: impl Fn(Node) -> Option<Node>,
    total: &mut u64,
) -> Result<()> {
    let part = unpack(packed, (packed.len() * EXPANSION_LIMIT) as u64)
        .and_then(|bytes| postcard::from_bytes(&bytes).ok())
        .context("a part can't be decoded")?;
    let (nodes, fields) = (graph.nodes.len(), graph.fields.len());
    match part {
        Part::Fields(names) => {
            ensure!(fields + names.len() <= FieldId::LIMIT, "it has too many field names");
            names.into_iter().for_each(|name| _ = graph.fields.push(name));
        }
        Part::Roots(roots) => roots.into_iter().for_each(|root| _ = graph.roots.push(root)),
        Part::Nodes(new) => {
            ensure!(nodes + new.len() < u32::MAX as usize, "it has too many blocks");
            for (id, node) in new {
                let node = resolve(node).context("a block uses an undefined id")?;
                let ordered = graph.nodes.last().is_none_or(|last| last.address < node.address);
                ensure!(ordered, "blocks are out of order");
                *total = total.saturating_add(node.size);
                ensure!(node.address.max(*total) < 1 << 60, "blocks are too large");
                graph.nodes.push(node);
                graph.ids.push(id);
            }
        }
        Part::RootEdges(links) => {
            add_links(&mut graph.root_edges, links, [graph.roots.len(), nodes, fields])?;
        }
        Part::Edges(links) => add_links(&mut graph.edges, links, [nodes, nodes, fields])?,
        Part::LibraryFields(ids) => {
            ensure!(graph.library_fields.len() + ids.len() <= fields, "it marks too many fields");
            graph.library_fields.extend(ids);
        }
    }
    Ok(())
}

/// `counts` are the numbers of sources, nodes and field names that are defined.
fn add_links<I: Id>(edges: &mut Edges<I>, links: Vec<Link>, counts: [usize; 3]) -> Result<()> {
    let [sources, nodes, fields] = counts;
    ensure!(edges.all().len() + links.len() < u32::MAX as usize, "it has too many edges");
    for Link(from, edge) in links {
        let defined = from < sources && edge.to.index() < nodes && edge.field.index() < fields;
        ensure!(defined, "an edge uses an undefined id");
        ensure!(edges.accepts(I::from_index(from)), "edges are out of order");
        edges.push(I::from_index(from), edge);
    }
    Ok(())
}

impl Row<6> for (u64, Node) {
    const DELTAS: usize = 3;

    fn split(&self) -> [u64; 6] {
        let (id, Node { address, size, born, origin, type_id }) = *self;
        [id, address, born.0, size, origin.0.into(), type_id.0.into()]
    }

    fn join([id, address, born, size, origin, type_id]: [u64; 6]) -> Self {
        let (origin, type_id) = (OriginId(origin as u32), TypeId(type_id as u32));
        (id, Node { address, size, born: Time(born), origin, type_id })
    }
}

impl Row<4> for Link {
    const DELTAS: usize = 2;

    fn split(&self) -> [u64; 4] {
        let Self(from, Edge { offset, to, field, interior, strength }) = *self;
        let strength = match strength {
            Strength::Firm => 0,
            Strength::Weak => WEAK,
            Strength::Doubtful => DOUBTFUL,
        };
        let label = u64::from(field.0) << 2 | strength | u64::from(interior);
        [from as u64, to.0.into(), offset.into(), label]
    }

    fn join([from, to, offset, label]: [u64; 4]) -> Self {
        let (to, field) = (NodeId(to as u32), FieldId((label >> 2) as u16));
        let strength = match label & (WEAK | DOUBTFUL) {
            0 => Strength::Firm,
            WEAK => Strength::Weak,
            _ => Strength::Doubtful,
        };
        let interior = label & 1 != 0;
        Self(from as usize, Edge { offset: offset as u32, to, field, interior, strength })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{
        Amount, GraphReason, Origin, Process, ProcessId, Reader, RootId, RootKind, StackId, Start,
        Trace, Writer,
    };

    fn sample(nodes: u32) -> Graph {
        let mut graph = Graph::default();
        let field = graph.fields.push("entry.next".into());
        let name = "g_entries".into();
        graph.roots.push(Root { kind: RootKind::Global, name, thread: None, address: 64 });
        graph.root_edges.push(RootId(0), Edge::default());
        for n in 0..u64::from(nodes) {
            let (address, born) = (4096 + n * 48, Time(n * n));
            let from = graph.nodes.push(Node { address, size: n % 41, born, ..Node::default() });
            graph.ids.push(n ^ 77);
            for word in 0..n % 4 {
                let to = NodeId(((n * 7919 + word) % u64::from(nodes)) as u32);
                let strength = [Strength::Firm, Strength::Weak, Strength::Doubtful][word as usize];
                let (offset, interior) = (word as u32 * 8, word == 1);
                graph.edges.push(from, Edge { offset, to, field, interior, strength });
            }
        }
        graph
    }

    fn through_a_file(graph: &Graph) -> Result<Graph> {
        let info = GraphInfo {
            snapshot: None,
            process: ProcessId(0),
            time: Time(1),
            reason: GraphReason::End,
            live: Amount::ZERO,
            pause_nanos: 0,
            blind_spots: Vec::new(),
        };
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file)?;
        let first = [Record::Start(Start::default()), Record::Process(Process::default())];
        for record in first.into_iter().chain(PackedGraph::new(info, graph).into_records()) {
            writer.write(&record)?;
        }
        writer.flush()?;
        let mut trace = Trace::load(&mut Reader::new(&file[..])?, None)?;
        trace.origins.push(Origin { stack: StackId(1), ..Origin::default() });
        trace.graphs[0].unpack(&trace)
    }

    #[test]
    fn a_graph_of_many_parts_survives_the_file() {
        let graph = sample(150_000);
        let read = through_a_file(&graph).unwrap();
        assert!(*read.nodes == *graph.nodes && read.edges.iter().eq(graph.edges.iter()));
        assert!(*read.roots == *graph.roots && read.root_edges.iter().eq(graph.root_edges.iter()));
        assert!(*read.ids == *graph.ids);
        assert_eq!(*read.fields, *graph.fields);
        assert_eq!(read.edges.of(NodeId(149_999)).len(), 3);
    }

    #[test]
    fn a_graph_that_breaks_a_rule_is_refused() {
        let faults: [fn(&mut Graph); 6] = [
            |graph| graph.nodes[NodeId(3)].origin = OriginId(1),
            |graph| graph.nodes[NodeId(3)].type_id = TypeId(1),
            |graph| graph.nodes[NodeId(3)].address = 64,
            |graph| graph.edges.of_mut(NodeId(3))[0].to = NodeId(10),
            |graph| graph.edges.of_mut(NodeId(3))[0].field = FieldId(2),
            |graph| graph.root_edges.push(RootId(1), Edge::default()),
        ];
        for fault in faults {
            let mut graph = sample(10);
            fault(&mut graph);
            let error = through_a_file(&graph).unwrap_err();
            assert_eq!(error.to_string(), "the heap graph is damaged");
        }
    }
}
