//! Makes a heap graph from a copy of a process and the list of its live blocks.
//!
//! ```text
//! heaps: which blocks are unknown -> scan: edges -> roots -> typing -> (the copy is dropped) -> ids
//! ```
//!
//! The scan is conservative: any aligned word that holds the address of a byte of a block counts
//! as a pointer to it. So does, for a block that nothing else leads to, an address with a tag in its
//! high bits, the end of an empty array, and an unaligned word.

pub mod copy;
mod dead;
mod heaps;
mod ids;
mod index;
mod inherited;
mod labels;
pub mod memory_copy;
mod names;
pub mod progress;
mod reach;
pub mod room;
mod roots;
mod scan;
mod typing;
mod unaligned;

use std::time::Duration;

use anyhow::Result;
use hashbrown::HashMap;
use heaps::{Heaps, lies_in_a_node};
use ids::Ids;
pub use ids::Moves;
pub use labels::Label;
use names::Names;
pub use scan::Capture;
use typing::Typing;

use crate::graph::copy::ProcessCopy;
use crate::graph::progress::Progress;
use crate::system::panics;
use crate::trace::{
    BlindSpot, GraphInfo, GraphReason, Node, OriginId, PackedGraph, ProcessId, Record, Time,
};

/// What the recording knows of a process at the moment of its copy.
pub struct Inventory {
    pub process: ProcessId,
    pub time: Time,
    pub reason: GraphReason,
    /// The live blocks, in any order.
    pub nodes: Vec<Node>,
    /// The blocks that `realloc` is at work on. Their memory may already be another's.
    pub reallocating: Vec<Node>,
    /// The blocks of the program's pools, in the order of their addresses.
    pub pooled: Vec<Node>,
    pub labels: Vec<(u64, Label)>,
    /// Since the inventory before.
    pub moves: Option<Moves>,
    /// The origin for blocks that are older than the recording or inherited, if there can be any.
    pub older: Option<OriginId>,
    pub forked: bool,
    /// The mean distance between samples.
    pub sample_bytes: Option<u64>,
    pub lost_events: bool,
}

/// It must be written, as later graphs rely on its types.
pub struct MadeGraph {
    types: Vec<String>,
    pub graph: PackedGraph,
}

impl MadeGraph {
    pub fn into_records(self) -> impl Iterator<Item = Record> {
        let types = (!self.types.is_empty()).then_some(Record::Types(self.types));
        types.into_iter().chain(self.graph.into_records())
    }
}

/// Makes the graphs of one recording, in the order of their inventories. Not `Send`.
#[derive(Default)]
pub struct Grapher {
    names: Names,
    typing: Typing,
    ids: HashMap<ProcessId, Ids>,
    count: u64,
}

impl Grapher {
    /// Must get every inventory, also if the copy has failed. A panic costs only this graph: the
    /// types that it has numbered are written with the next one.
    pub fn make(
        &mut self,
        copied: Result<(ProcessCopy, Duration)>,
        inventory: Inventory,
        progress: &Progress,
    ) -> Result<MadeGraph> {
        panics::contain(|| self.try_make(copied, inventory, progress)).unwrap_or_else(|bug| {
            self.names = Names::default();
            self.typing.forget_types();
            Err(bug)
        })
    }

    fn try_make(
        &mut self,
        copied: Result<(ProcessCopy, Duration)>,
        mut inventory: Inventory,
        progress: &Progress,
    ) -> Result<MadeGraph> {
        let Inventory { process, time, reason, .. } = inventory;
        self.ids.entry(process).or_default().follow(inventory.moves.take());
        let (mut copy, pause) = copied?;
        progress.report("sorting blocks")?;
        inventory.sort();
        self.names.renew(&copy);
        progress.report("walking the heap")?;
        let mut heaps = Heaps::survey(&copy, &mut inventory, &mut self.names);
        labels::add_pooled(&mut inventory.nodes, std::mem::take(&mut inventory.pooled));
        let threads = crate::process::descriptors(&copy.memory, &copy.threads, &copy.modules);
        dead::erase(&mut copy, &threads, &inventory.nodes);
        let mut capture = Capture::scan(copy, std::mem::take(&mut inventory.nodes), progress)?;
        roots::add_roots(&mut capture, &heaps, &threads, &inventory, &mut self.names, progress)?;
        unaligned::add_edges(&mut capture, &mut self.names, progress)?;
        heaps.blind_spots.extend(hidden_by_kernel(&capture));
        heaps.blind_spots.extend(self.typing.apply(&mut capture, &mut self.names, progress)?);
        let mut graph = capture.into_graph();
        if let Some(origin) = inventory.older.filter(|_| inventory.forked) {
            graph = inherited::keep_only_links(graph, origin);
        }

        progress.report("writing the graph")?;
        labels::apply(&mut graph, &inventory.labels, |name| self.typing.id(name));
        graph.ids = self.ids.entry(process).or_default().assign(&graph.nodes).into();
        heaps.blind_spots.extend(inventory.blind_spots());
        let info = GraphInfo {
            snapshot: None,
            process,
            time,
            reason,
            live: graph.nodes.iter().map(|node| node.amount(inventory.sample_bytes)).sum(),
            pause_nanos: pause.as_nanos() as u64,
            blind_spots: heaps.blind_spots,
        };
        let graph = PackedGraph::new(info, &graph);
        self.count += 1;
        panics::provoke("graph", &self.count.to_string());
        Ok(MadeGraph { types: self.typing.take_new_names(), graph })
    }

    /// The process has ended.
    pub fn forget(&mut self, process: ProcessId) {
        self.ids.remove(&process);
    }
}

/// A block that no root reaches may belong to a request whose words the kernel does not show.
fn hidden_by_kernel(capture: &Capture) -> Option<BlindSpot> {
    let text = "an io_uring has requests in progress, whose pointers the kernel does not show";
    (capture.copy.kernel.has_hidden_words && capture.reached().contains(&false))
        .then(|| BlindSpot { text: text.into(), hides_pointers: true })
}

impl Inventory {
    fn is_sampled(&self) -> bool {
        self.sample_bytes.is_some()
    }

    fn sort(&mut self) {
        self.nodes.sort_unstable_by_key(|node| node.address);
        self.reallocating.retain(|&node| {
            let place = self.nodes.partition_point(|other| other.address < node.address);
            let is_free = !lies_in_a_node(&self.nodes, node.address)
                && self
                    .nodes
                    .get(place)
                    .is_none_or(|next| next.address >= node.address + node.size);
            if is_free {
                self.nodes.insert(place, node);
            }
            is_free
        });
    }

    fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> {
        let spots = [
            (
                self.is_sampled(),
                "only the sampled blocks are in the graph, so amounts are estimates",
                true,
            ),
            (self.lost_events, "events were lost, so blocks are missing or already freed", true),
            (
                self.forked,
                "blocks inherited through fork are left out, but for those that hold newer ones, which count as empty",
                false,
            ),
        ];
        (spots.into_iter().filter(|spot| spot.0))
            .map(|(_, text, hides_pointers)| BlindSpot { text: text.into(), hides_pointers })
    }
}
