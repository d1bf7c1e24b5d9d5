//! Lists the live blocks of a stopped process.

use crate::aging::Block;
use crate::graph::{Callers, Inventory, Moves};
use crate::process::cgroup::free_bytes;
use crate::record::image::Image;
use crate::record::interner::Interner;
use crate::record::tracker::Tracker;
use crate::system::spill;
use crate::trace::{GraphReason, Location, Node, OriginId, ProcessId, Time, TypeId};

/// After so many blocks, the other processes are shown that the collector is at work.
const PER_HEARTBEAT: usize = 1 << 18;
/// The most stacks whose innermost frames are listed. The process is stopped meanwhile.
const MOST_STACKS: usize = 1 << 16;

/// Fills the empty list `nodes`. From now on, the process's calls of `realloc` are followed.
pub fn take(
    images: &mut [Image],
    process: ProcessId,
    time: Time,
    reason: GraphReason,
    mut nodes: Vec<Node>,
    interner: &Interner,
) -> Option<Inventory> {
    let place = images.iter().position(|image| image.id() == Some(process))?;
    let moves = images[place].tracker.as_mut()?.moves.replace(Moves::since(time));
    let image = &images[place];
    let heap = &image.tracker.as_ref()?.heap;
    let node = |(address, Block { size, counter, born, .. })| Node {
        address,
        size,
        born,
        origin: heap.counters.origin(counter),
        type_id: TypeId::UNKNOWN,
    };
    let tracker = image.tracker.as_ref()?;
    let _scope = spill::enter(free_bytes);
    let mut is_live = vec![false; tracker.counters.len()];
    heap.blocks.iter().for_each(|block| {
        is_live.get_mut(block.1.counter.0 as usize).into_iter().for_each(|it| *it = true);
        nodes.push(node(block));
        if nodes.len().is_multiple_of(PER_HEARTBEAT) {
            images.iter().for_each(Image::heartbeat);
        }
    });
    Some(Inventory {
        process,
        time,
        reason,
        nodes,
        reallocating: image.rings.iter().filter_map(|ring| ring.reallocating).map(node).collect(),
        pooled: heap.pooled.iter().map(|(&address, &block)| node((address, block))).collect(),
        labels: image.tracker.as_ref()?.labels.list(),
        callers: callers(tracker, &is_live, interner),
        moves,
        older: None,
        forked: image.hello.forked,
        is_attached: image.hello.attached,
        sample_bytes: None,
        lost_events: image.has_lost_events,
        once_used: image.tracker.as_ref()?.first_blocks.clone(),
        saw_every_call: match interner.has_paused {
            true => crossbeam_channel::bounded(0).1,
            false => interner.sink.saw_every_call(),
        },
    })
}

/// For each origin whose counter `is_live`.
fn callers(tracker: &Tracker, is_live: &[bool], interner: &Interner) -> Vec<(OriginId, Callers)> {
    let biases = tracker.stacks.biases();
    let address = |location| match location {
        Location::Code { module, address, .. } => Some(biases.get(&module)?.wrapping_add(address)),
        Location::Generated { .. } | Location::Pseudo(_) => None,
    };
    let live = tracker.counters.iter().filter(|it| is_live.get(it.1.0 as usize) == Some(&true));
    let found = live.take(MOST_STACKS).map(|(&(stack, _), &counter)| {
        let mut addresses = interner.stack(stack).map_while(address).fuse();
        let callers = std::array::from_fn(|_| addresses.next().unwrap_or(0));
        (tracker.heap.counters.origin(counter), callers)
    });
    found.collect()
}
