//! What the recording knows of a process at the moment of its copy.

use crossbeam_channel::Receiver;

use super::ids::Moves;
use super::labels::Label;
use crate::trace::{BlindSpot, GraphReason, Hides, Node, OriginId, ProcessId, Time};

/// The addresses of the innermost calls of a stack, and then zeros.
pub type Callers = [u64; 12];

pub struct Inventory {
    pub process: ProcessId,
    pub time: Time,
    pub reason: GraphReason,
    /// The live blocks, in any order.
    pub nodes: Vec<Node>,
    /// The blocks that `realloc` is at work on. Their memory may already be another's.
    pub reallocating: Vec<Node>,
    /// The blocks of the program's pools.
    pub pooled: Vec<Node>,
    pub labels: Vec<(u64, Label)>,
    /// Of the origins that have live blocks.
    pub callers: Vec<(OriginId, Callers)>,
    /// Since the inventory before.
    pub moves: Option<Moves>,
    /// The origin for blocks that are older than the recording or inherited, if there can be any.
    pub older: Option<OriginId>,
    pub forked: bool,
    pub is_attached: bool,
    /// The mean distance between samples.
    pub sample_bytes: Option<u64>,
    pub lost_events: bool,
    /// Some addresses that blocks have had, in any order.
    pub once_used: Vec<u64>,
    /// It gets `true` if no call of an allocator can have got past the hooks.
    pub saw_every_call: Receiver<bool>,
}

impl Inventory {
    pub(super) fn is_sampled(&self) -> bool {
        self.sample_bytes.is_some()
    }

    pub(super) fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> {
        let sampled = "only the sampled blocks are in the graph, so amounts are estimates";
        let lost = "events were lost, so blocks are missing or already freed";
        let forked = "blocks inherited through fork are left out, but for those that hold newer \
                      ones, which count as empty";
        let spot = |text: &str, hides| BlindSpot { text: text.into(), hides };
        (self.is_sampled().then(|| spot(sampled, Hides::Pointers)).into_iter())
            .chain(self.lost_events.then(|| spot(lost, Hides::Pointers)))
            .chain(self.forked.then(|| spot(forked, Hides::Nothing)))
    }
}

/// Adds to the sorted `nodes` those of `more` that overlap no other block, and leaves those in `more`.
pub fn add_unless_overlapping(nodes: &mut Vec<Node>, more: &mut Vec<Node>) {
    let end_of = |node: &Node| node.address + node.size.max(1);
    let mut end = 0;
    more.sort_by_key(|block| block.address);
    more.retain(|block| {
        let before = &nodes[..nodes.partition_point(|node| node.address < end_of(block))];
        let is_free =
            end <= block.address && before.last().is_none_or(|node| end_of(node) <= block.address);
        end = if is_free { end_of(block) } else { end };
        is_free
    });
    merge(nodes, more);
}

/// Both lists are sorted. Unlike a sort, this needs one pass and no more room.
pub fn merge(nodes: &mut Vec<Node>, more: &[Node]) {
    let mut unmoved = nodes.len();
    nodes.reserve_exact(more.len());
    nodes.extend(more);
    for (before, node) in more.iter().enumerate().rev() {
        while unmoved > 0 && nodes[unmoved - 1].address > node.address {
            unmoved -= 1;
            nodes[unmoved + before + 1] = nodes[unmoved];
        }
        nodes[unmoved + before] = *node;
    }
}
