//! Gives blocks their types, and edges their fields.
//!
//! Vtables name C++ objects. From those and from variables, types are carried along pointers. A
//! block keeps the first type that fits its size, so surer sources go first: vtables, globals,
//! locals, and last the guesses that a plain pointer leads to an array. Each block is followed once.

mod claims;
mod classes;
mod library;
mod slots;
mod spelling;
mod variables;

use anyhow::Result;
use claims::Form;
use hashbrown::HashMap;
use library::Target;
use slots::{Slots, choose};

use super::Capture;
use super::copy::ProcessCopy;
use super::index::NodeIndex;
use super::names::{Names, stamps};
use crate::graph::progress::Progress;
use crate::process::{LoadedModule, Role};
use crate::symbols::types::{DebugTypes, SourceId, TypeKey};
use crate::trace::{BlindSpot, FieldId, Graph, NodeId, TypeId};

/// Progress is reported after so many steps.
const STRIDE: usize = 1 << 14;

/// What is kept from graph to graph.
#[derive(Default)]
pub struct Typing {
    types: DebugTypes,
    titles: Titles,
}

/// The names of the trace's types.
#[derive(Default)]
struct Titles {
    ids: HashMap<String, TypeId>,
    unwritten: Vec<String>,
}

impl Titles {
    fn id(&mut self, name: &str) -> TypeId {
        let next = TypeId(self.ids.len() as u32 + 1);
        *self.ids.entry_ref(name).or_insert_with(|| {
            self.unwritten.push(name.into());
            next
        })
    }
}

impl Typing {
    pub fn apply(
        &mut self,
        capture: &mut Capture,
        names: &mut Names,
        progress: &Progress,
    ) -> Result<Option<BlindSpot>> {
        progress.report("naming types")?;
        self.types.renew(&stamps(&capture.copy));
        let mut typer = Typer {
            copy: &capture.copy,
            graph: &mut capture.graph,
            index: &capture.index,
            types: &mut self.types,
            titles: &mut self.titles,
            progress,
            steps: 0,
            slots: Slots::default(),
            ids: HashMap::new(),
            fields: HashMap::new(),
            objects: Vec::new(),
            runs: Vec::new(),
            guesses: Vec::new(),
        };
        typer.name_classes(names)?;
        typer.start_from_globals();
        typer.spread()?;
        typer.start_from_locals()?;
        while let Some(guess) = typer.guesses.pop() {
            typer.try_guess(guess);
            typer.spread()?;
        }
        Ok(self.types.is_spent().then(|| BlindSpot {
            text: "some types are missing, as there is more debug information than one graph reads"
                .into(),
            hides_pointers: false,
        }))
    }

    /// Drops all that was read from debug information. The ids of names stay.
    pub fn forget_types(&mut self) {
        self.types = DebugTypes::default();
    }

    pub fn id(&mut self, name: &str) -> TypeId {
        self.titles.id(name)
    }

    /// The names of the types that have got their ids since the last call.
    pub fn take_new_names(&mut self) -> Vec<String> {
        std::mem::take(&mut self.titles.unwritten)
    }
}

/// Objects of one type, side by side in a block.
struct Run {
    node: NodeId,
    key: TypeKey,
    start: u64,
    count: u64,
    live: Live,
}

enum Live {
    /// A single object, which may be open-ended.
    One,
    /// So many from `first` on, going round at the end.
    Ring { first: u64, length: u64 },
    /// Those that hashbrown's control bytes call full. The bytes follow them, in the opposite order.
    Table,
}

/// A block that may be an array.
struct Guess {
    node: NodeId,
    key: TypeKey,
    /// Its length stands beside the pointer to it, or its vtable repeats.
    is_counted: bool,
}

struct Typer<'a> {
    copy: &'a ProcessCopy,
    graph: &'a mut Graph,
    index: &'a NodeIndex,
    types: &'a mut DebugTypes,
    titles: &'a mut Titles,
    progress: &'a Progress,
    steps: usize,
    slots: Slots,
    ids: HashMap<(TypeKey, Form), Option<TypeId>>,
    fields: HashMap<String, FieldId>,
    /// Typed blocks whose pointers are yet to be followed. Most are single objects, kept small.
    objects: Vec<(NodeId, TypeKey)>,
    runs: Vec<Run>,
    guesses: Vec<Guess>,
}

/// Reads the words at some distance from `address`.
fn near(copy: &ProcessCopy, address: u64) -> impl Fn(i64) -> Option<u64> {
    move |distance| copy.memory.word(address.checked_add_signed(distance)?)
}

impl Typer<'_> {
    fn queue_object(&mut self, node: NodeId, key: TypeKey) {
        self.objects.extend((!self.graph.edges.of(node).is_empty()).then_some((node, key)));
    }

    fn queue_run(&mut self, run: Run) {
        self.runs.extend((!self.graph.edges.of(run.node).is_empty()).then_some(run));
    }

    fn spread(&mut self) -> Result<()> {
        let single = |(node, key)| Run { node, key, start: 0, count: 1, live: Live::One };
        while let Some(run) = self.runs.pop().or_else(|| self.objects.pop().map(single)) {
            for index in 0..self.graph.edges.of(run.node).len() {
                self.tick()?;
                self.follow(&run, index);
            }
        }
        Ok(())
    }

    /// Names one of a block's edges, and claims the block that it leads to.
    fn follow(&mut self, run: &Run, index: usize) -> Option<()> {
        let (edge, address) =
            (self.graph.edges.of(run.node)[index], self.graph.nodes[run.node].address);
        let mut offset =
            u64::from(edge.offset).checked_sub(run.start).filter(|_| edge.offset < u32::MAX)?;
        let mut is_live = true;
        if !matches!(run.live, Live::One) {
            let stride = self.types.get(run.key).size;
            let element = offset.checked_div(stride).filter(|&it| it < run.count)?;
            offset %= stride;
            is_live = match run.live {
                Live::Ring { first, length } => (element + run.count - first) % run.count < length,
                _ => {
                    let control = address + run.start + run.count * stride;
                    self.copy
                        .memory
                        .bytes(control + run.count - 1 - element, 1)
                        .is_some_and(|it| it[0] < 0x80)
                }
            };
        }
        let read = near(self.copy, address + u64::from(edge.offset));
        let slots = self.slots.at(self.types, run.key, offset);
        let (slot, target) = choose(&slots, &read)?;
        let in_array = matches!(run.live, Live::Ring { .. });
        let known = &slot.fields[usize::from(in_array)];
        let field = known.get().unwrap_or_else(|| self.field(&slot.label(in_array)));
        known.set(Some(field));
        let named = &mut self.graph.edges.of_mut(run.node)[index];
        (named.field, named.weak) = (field, target == Target::Weak);
        is_live.then(|| self.claim(edge.to, target, &read))
    }

    fn field(&mut self, name: &str) -> FieldId {
        match self.fields.get(name) {
            Some(&known) => known,
            None if name.is_empty() || self.graph.fields.len() >= FieldId::LIMIT => FieldId::NONE,
            None => *self.fields.entry_ref(name).or_insert(self.graph.fields.push(name.into())),
        }
    }

    fn node_at(&self, address: u64) -> Option<NodeId> {
        self.index.find(&self.graph.nodes, address)
    }

    fn source(&mut self, module: &LoadedModule) -> Option<SourceId> {
        (module.role == Role::Program).then_some(())?;
        self.types.source(&module.identity, module.file.as_ref(), &module.root)
    }

    fn tick(&mut self) -> Result<()> {
        self.steps += 1;
        if self.steps.is_multiple_of(STRIDE) {
            self.progress.report("naming types")
        } else {
            Ok(())
        }
    }
}
