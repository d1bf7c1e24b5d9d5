//! The state of the search for one graph's types, which all its steps share.

use anyhow::Result;
use hashbrown::HashMap;

use super::slots::Slots;
use crate::graph::copy::ProcessCopy;
use crate::graph::index::NodeIndex;
use crate::graph::progress::Progress;
use crate::process::{LoadedModule, Memory, Role};
use crate::symbols::types::{DebugTypes, SourceId, Storage, TypeKey};
use crate::trace::{FieldId, Graph, NodeId, TypeId};

/// Progress is reported after so many steps.
const STRIDE: usize = 1 << 14;

/// The names of the trace's types.
#[derive(Default)]
pub struct TypeNames {
    ids: HashMap<String, TypeId>,
    /// Those that have got their ids since the last graph was built.
    pub unwritten: Vec<String>,
}

impl TypeNames {
    pub fn id(&mut self, name: &str) -> TypeId {
        let next = TypeId(self.ids.len() as u32 + 1);
        *self.ids.entry_ref(name).or_insert_with(|| {
            self.unwritten.push(name.into());
            next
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
}

/// A block that may be an array.
pub struct Guess {
    pub node: NodeId,
    pub key: TypeKey,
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
    pub steps: usize,
    pub slots: Slots,
    pub ids: HashMap<(TypeKey, Form), Option<TypeId>>,
    pub fields: HashMap<String, FieldId>,
    /// Typed blocks whose pointers are yet to be followed. Most are single objects, kept small.
    pub objects: Vec<(NodeId, TypeKey)>,
    pub runs: Vec<Run>,
    pub guesses: Vec<Guess>,
}

/// Reads the words at some distance from `address`.
pub fn near(copy: &ProcessCopy, address: u64) -> impl Fn(i64) -> Option<u64> {
    move |distance| copy.memory.word(address.checked_add_signed(distance)?)
}

impl Typer<'_> {
    pub fn queue_object(&mut self, node: NodeId, key: TypeKey) {
        self.objects.extend((!self.graph.edges.of(node).is_empty()).then_some((node, key)));
    }

    pub fn field(&mut self, name: &str) -> FieldId {
        match self.fields.get(name) {
            Some(&known) => known,
            None if name.is_empty() || self.graph.fields.len() >= FieldId::LIMIT => FieldId::NONE,
            None => *self.fields.entry_ref(name).or_insert(self.graph.fields.push(name.into())),
        }
    }

    pub fn node_at(&self, address: u64) -> Option<NodeId> {
        self.index.find(&self.graph.nodes, address)
    }

    pub fn source(&mut self, module: &LoadedModule) -> Option<SourceId> {
        (module.role == Role::Program).then_some(())?;
        self.types.source(&module.identity, module.file.as_ref(), &module.root)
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
