//! The state of the search for one graph's types, which all its steps share.

use std::ops::Range;

use anyhow::Result;
use hashbrown::{HashMap, HashSet};

use super::slot_cache::Slots;
use crate::graph::copy::ProcessCopy;
use crate::graph::index::NodeIndex;
use crate::graph::progress::Progress;
use crate::process::{LoadedModule, Memory, Role};
use crate::symbols::types::{DebugTypes, SourceId, Storage, TypeKey};
use crate::trace::{FieldId, Graph, NodeId, Table, TypeId};

/// Progress is reported after so many steps.
const STRIDE: usize = 1 << 14;

/// The names of the trace's types.
#[derive(Default)]
pub struct TypeNames {
    ids: HashMap<String, TypeId>,
    count: u32,
    /// Those that have got their ids since the last graph was built.
    pub unwritten: Vec<String>,
}

impl TypeNames {
    /// For a trace that has these types.
    pub fn after(known: &Table<TypeId, String>) -> Self {
        let ids = known.entries().skip(1).map(|(id, name)| (name.clone(), id)).collect();
        Self { ids, count: known.len() as u32 - 1, unwritten: Vec::new() }
    }

    pub fn id(&mut self, name: &str) -> TypeId {
        *self.ids.entry_ref(name).or_insert_with(|| {
            self.unwritten.push(name.into());
            self.count += 1;
            TypeId(self.count)
        })
    }
}

/// What a block holds, which shows in the name of its type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    Object,
    Array,
    Table,
}

/// Objects of one type, side by side in a block.
pub struct Run {
    pub node: NodeId,
    pub key: TypeKey,
    pub start: u64,
    pub count: u64,
    pub in_use: InUse,
}

/// Which objects of a run are in use. The others may hold stale pointers.
pub enum InUse {
    /// A single object, which may be open-ended.
    One,
    /// So many from `first` on, going round at the end.
    Ring { first: u64, length: u64 },
    /// Those that hashbrown's control bytes call full. The bytes follow them, in the opposite order.
    Table,
    /// Those of a channel whose stamp, at this offset, differs from their index by an odd number.
    Stamped(u64),
}

/// A block that a pointer leads into, and whose size is not that of the pointer's type.
pub struct Guess {
    pub node: NodeId,
    pub key: TypeKey,
    /// The offset that the pointer leads to.
    pub inside: u64,
    /// Its length stands beside the pointer to it, or its vtable repeats.
    pub is_counted: bool,
}

pub struct Typer<'a> {
    pub copy: &'a ProcessCopy,
    pub graph: &'a mut Graph,
    pub index: &'a NodeIndex,
    pub types: &'a mut DebugTypes,
    pub names: &'a mut TypeNames,
    pub progress: &'a Progress,
    /// The copy has nothing but the pointers of a stored graph.
    pub is_stored: bool,
    pub steps: usize,
    pub slots: Slots,
    pub ids: HashMap<(TypeKey, Form), Option<TypeId>>,
    pub fields: HashMap<String, FieldId>,
    /// Typed blocks whose pointers are yet to be followed. Most are single objects, kept small.
    pub objects: Vec<(NodeId, TypeKey)>,
    pub runs: Vec<Run>,
    pub guesses: Vec<Guess>,
    /// The type that has a member of some type at some offset, by those two and the block's size.
    pub containers: HashMap<(TypeKey, u64, u64), Option<TypeKey>>,
    /// Older blocks that may be a larger record which only begins with their type.
    pub maybe_larger: HashSet<NodeId>,
    /// The addresses of the messages that a channel's block no longer has.
    pub consumed: HashMap<NodeId, Range<u64>>,
}

/// Reads the words at some distance from `address`.
pub fn near(copy: &ProcessCopy, address: u64) -> impl Fn(i64) -> Option<u64> {
    move |distance| copy.memory.word(address.checked_add_signed(distance)?)
}

impl<'a> Typer<'a> {
    pub fn new(
        copy: &'a ProcessCopy,
        graph: &'a mut Graph,
        index: &'a NodeIndex,
        types: &'a mut DebugTypes,
        names: &'a mut TypeNames,
        progress: &'a Progress,
    ) -> Self {
        Self {
            fields: graph.fields.entries().map(|(id, name)| (name.clone(), id)).collect(),
            copy,
            graph,
            index,
            types,
            names,
            progress,
            is_stored: false,
            steps: 0,
            slots: Slots::default(),
            ids: HashMap::new(),
            objects: Vec::new(),
            runs: Vec::new(),
            guesses: Vec::new(),
            containers: HashMap::new(),
            maybe_larger: HashSet::new(),
            consumed: HashMap::new(),
        }
    }

    pub fn queue_object(&mut self, node: NodeId, key: TypeKey) {
        self.objects.extend((!self.graph.edges.of(node).is_empty()).then_some((node, key)));
    }

    pub fn field(&mut self, name: &str, is_library: bool) -> FieldId {
        match self.fields.get(name) {
            Some(&known) => known,
            None if name.is_empty() || self.graph.fields.len() >= FieldId::LIMIT => FieldId::NONE,
            None => {
                let id = self.graph.fields.push(name.into());
                self.graph.library_fields.extend(is_library.then_some(id));
                *self.fields.entry_ref(name).or_insert(id)
            }
        }
    }

    pub fn is_typed(&self, node: NodeId) -> bool {
        self.graph.nodes[node].type_id != TypeId::UNKNOWN
    }

    pub fn node_at(&self, address: u64) -> Option<NodeId> {
        self.index.find(&self.graph.nodes, address)
    }

    pub fn source(&mut self, module: &LoadedModule) -> Option<SourceId> {
        (module.role == Role::Program).then_some(())?;
        self.types.source(&module.identity, module.file.as_ref(), &module.root)
    }

    /// The debug information for an address of the process, and that address in its file.
    pub fn source_at(&mut self, address: u64) -> Option<(SourceId, u64)> {
        let module = self.copy.modules.at(address)?;
        Some((self.source(module)?, address.wrapping_sub(module.bias)))
    }

    pub fn variable(&mut self, module: &LoadedModule, storage: Storage) -> Option<TypeKey> {
        let source = self.source(module)?;
        self.types.variable(source, storage)
    }

    pub fn tick(&mut self) -> Result<()> {
        self.steps += 1;
        match self.steps % STRIDE {
            0 => self.progress.report("naming types"),
            _ => Ok(()),
        }
    }
}
