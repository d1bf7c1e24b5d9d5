//! A heap graph: the live blocks of one process at one instant, and the pointers to them.
//!
//! A trace keeps its graphs packed (see `packed_graph`), so only a command that needs one pays for
//! it. Every id in an unpacked graph is in range.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Amount, FieldId, Id, NodeId, OriginId, ProcessId, RootId, Table, Time, TypeId};

/// What is known of a graph without unpacking it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphInfo {
    pub process: ProcessId,
    /// A bucket ends here, so the nodes are what the trace has live at this time, plus the blocks
    /// that are older than the recording. For a graph at exit, a few frees may follow.
    pub time: Time,
    pub reason: GraphReason,
    /// The time of the snapshot that it was taken for. Processes are stopped one after the other,
    /// so that is its own time only for the first.
    pub snapshot: Option<Time>,
    /// The sum of the nodes; when sampling, of what they stand for.
    pub live: Amount,
    /// How long the program was stopped. At an exit, that includes the wait for its turn.
    pub pause_nanos: u64,
    pub blind_spots: Vec<BlindSpot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GraphReason {
    /// `snapshot --graph`
    Requested,
    /// `--graph`, as the heap grew.
    Growth,
    /// `--graph-every`
    Period,
    /// `--graph`, as the process exited or the recording stopped.
    End,
}

/// A compressed piece of a graph. `packed_graph` says what it holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphPart(#[serde(with = "serde_bytes")] pub(super) Vec<u8>);

impl GraphPart {
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// Something that a graph can't know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlindSpot {
    /// A whole sentence, less its full stop.
    pub text: String,
    pub hides: Hides,
}

/// What a blind spot means for leaks. The first two are stored like `false` and `true`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hides {
    Nothing,
    /// Pointers may be missing, so that a block which no root reaches need not be leaked.
    Pointers,
    /// A block that no root reaches is leaked, and others may be.
    Leaks,
    /// Only the names of types and fields.
    Types,
}

impl GraphInfo {
    /// Whether a block that no root reaches may be called leaked.
    pub fn proves_leaks(&self) -> bool {
        !self.blind_spots.iter().any(|spot| spot.hides == Hides::Pointers)
    }
}

#[derive(Clone, Debug)]
pub struct Graph {
    /// In the order of their addresses.
    pub nodes: Table<NodeId, Node>,
    /// A block's id is the same in every graph of its process, also after `realloc`. Ids start at
    /// 1, and are given out in the order of birth.
    pub ids: Table<NodeId, u64>,
    pub edges: Edges<NodeId>,
    /// Only those that point to a block.
    pub roots: Table<RootId, Root>,
    pub root_edges: Edges<RootId>,
    /// The names of edges. The entry for [`FieldId::NONE`] is empty.
    pub fields: Table<FieldId, String>,
    /// The fields of containers and of other libraries' types, in order.
    pub library_fields: Vec<FieldId>,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            nodes: Table::default(),
            ids: Table::default(),
            edges: Edges::default(),
            roots: Table::default(),
            root_edges: Edges::default(),
            fields: Table::from_iter([String::new()]),
            library_fields: Vec::new(),
        }
    }
}

impl Graph {
    pub fn is_library(&self, field: FieldId) -> bool {
        self.library_fields.binary_search(&field).is_ok()
    }
}

/// A live block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub address: u64,
    /// As requested; as the allocator rounded it if the block is older than the recording.
    pub size: u64,
    /// 0 if the block is older than the recording.
    pub born: Time,
    pub origin: OriginId,
    pub type_id: TypeId,
}

impl Node {
    pub fn range(&self) -> std::ops::Range<u64> {
        self.address..self.address + self.size
    }

    /// Whether it is older than the recording.
    pub fn is_older(&self) -> bool {
        self.born.0 == 0
    }

    /// The one of the sorted `nodes` that `address` points into. Only its start points into an empty one.
    pub fn containing(nodes: &[Self], address: u64) -> Option<&Self> {
        let before = &nodes[..nodes.partition_point(|node| node.address <= address)];
        before.last().filter(|node| address - node.address < node.size.max(1))
    }

    /// Those of the sorted `nodes` that start in `range`.
    pub fn starting_in<'a>(nodes: &'a [Self], range: &std::ops::Range<u64>) -> &'a [Self] {
        let later = &nodes[nodes.partition_point(|node| node.address < range.start)..];
        &later[..later.partition_point(|node| node.address < range.end)]
    }

    /// The blocks and bytes that the node stands for, in a recording with this mean distance between samples.
    pub fn amount(&self, sample_bytes: Option<u64>) -> Amount {
        Amount::of_block(self.size, self.born, sample_bytes.unwrap_or(0))
    }
}

/// A word that holds the address of a byte of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edge {
    /// Where the word lies in its block or root; `u32::MAX` if that is further still.
    pub offset: u32,
    pub to: NodeId,
    pub field: FieldId,
    /// It points into the block: not to its start, nor just past a header that has its size.
    pub interior: bool,
    pub strength: Strength,
}

/// How well an edge explains why its block is live, best first. Any edge keeps it from being leaked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    #[default]
    Firm,
    /// Its type says that it does not keep the block alive.
    Weak,
    /// It lies where no pointer is expected, as in padding, so it is most likely a leftover.
    Doubtful,
}

impl Edge {
    pub fn is_firm(&self) -> bool {
        self.strength == Strength::Firm
    }
}

/// Memory outside the heap's blocks that points to some of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    pub kind: RootKind,
    /// A variable, a function, a register or a description, according to `kind`.
    pub name: String,
    /// The name of the thread that a stack, register or thread-local belongs to.
    pub thread: Option<String>,
    /// What the offsets of its edges count from. 0 for a register and for tasks.
    pub address: u64,
}

impl Root {
    /// The most lasting come first. An outer frame lies higher on its stack.
    pub fn rank(&self) -> (u8, Reverse<u64>) {
        match self.kind {
            RootKind::Global => (0, Reverse(0)),
            RootKind::ThreadLocal => (1, Reverse(0)),
            RootKind::Task | RootKind::Mapping | RootKind::Untracked => (2, Reverse(0)),
            RootKind::Stack => (3, Reverse(self.address)),
            RootKind::Register => (4, Reverse(0)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RootKind {
    /// Named by its symbol, or like `libc.so.6+0x1d4a20` if it has none.
    Global,
    /// Named by its symbol, if it has one.
    ThreadLocal,
    /// One frame, named by its function.
    Stack,
    Register,
    /// Memory that the program mapped itself.
    Mapping,
    /// Heap memory that is no node, such as blocks inherited through `fork`.
    Untracked,
    /// The unfinished async tasks of one function, named by it. Each edge leads to one of them.
    Task,
}

impl RootKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::ThreadLocal => "thread-local",
            Self::Stack => "stack",
            Self::Register => "register",
            Self::Mapping => "mapping",
            Self::Untracked => "untracked",
            Self::Task => "task",
        }
    }
}

/// The edges of each node or each root, in the order of their offsets. At most `u32::MAX` in all.
#[derive(Clone, Debug, Default)]
pub struct Edges<I> {
    /// Where each source's edges start. Sources past the end have none.
    starts: Table<I, u32>,
    edges: Vec<Edge>,
}

impl<I: Id> Edges<I> {
    /// Whether `from` is not below the source of the last edge, as [`Self::push`] requires.
    pub fn accepts(&self, from: I) -> bool {
        from.index() + 1 >= self.starts.len()
    }

    pub fn push(&mut self, from: I, edge: Edge) {
        debug_assert!(self.accepts(from));
        while !self.starts.has(from) {
            self.starts.push(self.edges.len() as u32);
        }
        self.edges.push(edge);
    }

    /// Keeps the edges that `keep` returns true for, as it leaves them.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Edge) -> bool) {
        let mut kept = 0;
        for from in (0..self.starts.len()).map(I::from_index) {
            let range = self.range(from);
            self.starts[from] = kept as u32;
            for index in range {
                let mut edge = self.edges[index];
                if keep(&mut edge) {
                    self.edges[kept] = edge;
                    kept += 1;
                }
            }
        }
        self.edges.truncate(kept);
    }

    pub fn of(&self, from: I) -> &[Edge] {
        &self.edges[self.range(from)]
    }

    pub fn of_mut(&mut self, from: I) -> &mut [Edge] {
        let range = self.range(from);
        &mut self.edges[range]
    }

    /// The positions of a source's edges in [`Self::all`].
    pub fn range(&self, from: I) -> std::ops::Range<usize> {
        let start = |index: usize| self.starts.get(index).map_or(self.edges.len(), |&n| n as usize);
        start(from.index())..start(from.index() + 1)
    }

    pub fn all(&self) -> &[Edge] {
        &self.edges
    }

    /// Every edge with its source.
    pub fn iter(&self) -> impl Iterator<Item = (I, Edge)> {
        (self.starts.entries()).flat_map(|(from, _)| self.of(from).iter().map(move |&e| (from, e)))
    }
}
