//! Runs the steps that turn a copy of a process and its inventory into a graph.

use anyhow::Result;
use hashbrown::HashMap;

use super::copy::Copied;
use super::downloads::Downloads;
use super::ids::Ids;
use super::inventory::{Inventory, add_unless_overlapping};
use super::progress::Progress;
use super::scan::Draft;
use super::symbols::SymbolCache;
use super::typing::Typing;
use super::unrecorded::Unrecorded;
use super::{inherited, labels, roots, slabs, stale, unaligned};
use crate::process::descriptors;
use crate::system::{panics, spill};
use crate::trace::{BlindSpot, GraphInfo, Hides, PackedGraph, ProcessId, Record};

/// A graph and the names of its new types. It must be written, as later graphs rely on those.
pub struct BuiltGraph {
    pub types: Vec<String>,
    pub graph: PackedGraph,
}

impl BuiltGraph {
    pub fn into_records(self) -> impl Iterator<Item = Record> {
        let types = (!self.types.is_empty()).then_some(Record::Types(self.types));
        types.into_iter().chain(self.graph.into_records())
    }
}

/// Builds the graphs of one recording, in the order of their inventories. Not `Send`.
#[derive(Default)]
pub struct Builder {
    symbols: SymbolCache,
    typing: Typing,
    downloads: Downloads,
    /// For each process that still runs.
    pub ids: HashMap<ProcessId, Ids>,
    count: u64,
}

/// A step that sees a graph once it has its types, and may give its nodes other origins.
pub type ExtraStep<'a> = &'a mut dyn FnMut(&mut Draft) -> Result<()>;

impl Builder {
    /// Must get every inventory, also if the copy has failed. A panic costs only this graph: the
    /// types that it has numbered are written with the next one.
    pub fn build(
        &mut self,
        copied: Copied,
        inventory: Inventory,
        progress: &Progress,
    ) -> Result<BuiltGraph> {
        self.build_with(copied, inventory, progress, &mut |_| Ok(()))
    }

    pub fn build_with(
        &mut self,
        copied: Copied,
        inventory: Inventory,
        progress: &Progress,
        extra: ExtraStep,
    ) -> Result<BuiltGraph> {
        panics::contain(|| self.run_steps(copied, inventory, progress, extra)).unwrap_or_else(
            |bug| {
                (self.symbols, self.typing.types) = Default::default();
                Err(bug)
            },
        )
    }

    fn run_steps(
        &mut self,
        copied: Copied,
        mut inventory: Inventory,
        progress: &Progress,
        extra: ExtraStep,
    ) -> Result<BuiltGraph> {
        let Inventory { process, time, reason, .. } = inventory;
        let (ids, symbols) = (self.ids.entry(process).or_default(), &mut self.symbols);
        ids.follow(inventory.moves.take());
        let (mut copy, pause) = copied?;
        progress.report("sorting blocks")?;
        let mut nodes = std::mem::take(&mut inventory.nodes);
        nodes.sort_unstable_by_key(|node| node.address);
        add_unless_overlapping(&mut nodes, &mut inventory.reallocating);
        inventory.once_used.sort_unstable();
        self.downloads.fetch(&copy, &inventory, progress)?;
        symbols.renew(&copy);

        progress.report("walking the heap")?;
        let unrecorded = Unrecorded::find(&copy, &mut nodes, &inventory, symbols);
        add_unless_overlapping(&mut nodes, &mut std::mem::take(&mut inventory.pooled));
        let threads = descriptors(&copy.memory, &copy.threads, &copy.mappings, &copy.modules);
        stale::erase(&mut copy, &threads, &nodes);

        let mut draft = Draft::scan(copy, nodes, progress)?;
        let unsure = roots::add(&mut draft, &unrecorded, &threads, &inventory, symbols, progress)?;
        unaligned::add_edges(&mut draft, symbols, progress)?;
        let mut blind_spots = unrecorded.layout.blind_spots;
        blind_spots.extend(unsure);
        blind_spots.extend(hidden_by_kernel(&draft));
        blind_spots.extend(self.typing.apply(&mut draft, &inventory, symbols, progress)?);
        slabs::weaken(&mut draft, progress)?;
        blind_spots.extend(inventory.blind_spots());
        extra(&mut draft)?;
        let Draft { copy, mut graph, index, reached, .. } = draft;
        drop((copy, index));
        if let Some(origin) = inventory.older.filter(|_| inventory.forked) {
            graph = inherited::keep_only_links(graph, &reached, origin);
        }

        progress.report("writing the graph")?;
        labels::apply(&mut graph, &inventory.labels, |name| self.typing.names.id(name));
        graph.ids = ids.assign(&graph.nodes).into();
        let live = graph.nodes.iter().map(|node| node.amount(inventory.sample_bytes)).sum();
        let pause_nanos = pause.as_nanos() as u64;
        let info =
            GraphInfo { snapshot: None, process, time, reason, live, pause_nanos, blind_spots };
        let graph = PackedGraph::new(info, &graph);
        spill::verify()?;
        self.count += 1;
        panics::provoke("graph", &self.count.to_string());
        Ok(BuiltGraph { types: std::mem::take(&mut self.typing.names.unwritten), graph })
    }
}

/// A block that no root reaches may belong to a request whose words the kernel does not show.
fn hidden_by_kernel(draft: &Draft) -> Option<BlindSpot> {
    let text = "an io_uring has requests in progress, whose pointers the kernel does not show";
    (draft.copy.kernel.has_hidden_words && draft.reached.contains(&false))
        .then(|| BlindSpot { text: text.into(), hides: Hides::Pointers })
}
