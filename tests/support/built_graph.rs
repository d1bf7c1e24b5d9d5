//! Traces with a heap graph that the test has made up.

use heaptrace_collector::trace::{
    Amount, Edge, End, Ending, FieldId, Frame, Graph, GraphInfo, GraphReason, Location, LocationId,
    Node, NodeId, Origin, PackedGraph, Process, ProcessId, Pseudo, Record, Root, RootKind, StackId,
    Start, ThreadId, Time, TypeId, Writer,
};

use super::{Scratch, Trace};

/// The only process of a trace that a test has made up.
pub fn app_process() -> Process {
    Process {
        pid: 1,
        parent_pid: 0,
        command: vec!["app".into()],
        executable: String::new(),
        start: Time(0),
        forked: false,
        merged: 0,
    }
}

#[derive(Default)]
pub struct BuiltGraph {
    pub graph: Graph,
    types: Vec<String>,
    edges: Vec<(NodeId, Edge)>,
}

impl BuiltGraph {
    pub fn block(&mut self, type_name: &str, size: u64) -> NodeId {
        let known = self.types.iter().position(|name| name == type_name);
        self.types.extend(known.is_none().then(|| type_name.to_owned()));
        let type_id = TypeId(known.map_or(self.types.len(), |index| index + 1) as u32);
        let address = self.graph.ids.len() as u64 + 1;
        self.graph.ids.push(address);
        self.graph.nodes.push(Node { address, size, type_id, ..Node::default() })
    }

    pub fn point(&mut self, from: NodeId, field: &str, to: NodeId) -> &mut Edge {
        let known = self.graph.fields.iter().position(|name| name == field);
        let field =
            known.map_or_else(|| self.graph.fields.push(field.into()), |it| FieldId(it as u16));
        self.edges.push((from, Edge { to, field, ..Edge::default() }));
        &mut self.edges.last_mut().unwrap().1
    }

    pub fn root(&mut self, kind: RootKind, name: &str, to: NodeId) {
        let root =
            self.graph.roots.push(Root { kind, name: name.into(), thread: None, address: 0 });
        self.graph.root_edges.push(root, Edge { to, ..Edge::default() });
    }

    pub fn write(mut self, dir: &Scratch) -> Trace {
        self.edges.sort_by_key(|&(from, _)| from);
        self.edges.into_iter().for_each(|(from, edge)| self.graph.edges.push(from, edge));
        let (process, time) = (ProcessId(0), Time::from_millis(100));
        let info = GraphInfo {
            snapshot: None,
            process,
            time,
            reason: GraphReason::End,
            live: self.graph.nodes.iter().map(|node| Amount { count: 1, bytes: node.size }).sum(),
            pause_nanos: 0,
            blind_spots: Vec::new(),
        };
        let definitions = [
            Record::Start(Start::default()),
            Record::Process(app_process()),
            Record::ThreadName("app".into()),
            Record::Locations(vec![Location::Pseudo(Pseudo::AllocatedBeforeCollection)]),
            Record::Frames(vec![Frame { parent: StackId::ROOT, location: LocationId(0) }]),
            Record::Origins(vec![Origin { process, thread: ThreadId(0), stack: StackId(1) }]),
            Record::Types(self.types),
        ];
        let end = Record::End(End { time, ending: Ending::Exited(0) });
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        let graph = PackedGraph::new(info, &self.graph).into_records();
        definitions.into_iter().chain(graph).chain([end]).for_each(|it| writer.write(&it).unwrap());
        writer.flush().unwrap();
        Trace::at(&dir.write("built.htr", bytes))
    }
}
