//! Lists the live blocks of a stopped process.

use crate::aging::Block;
use crate::graph::{Inventory, Moves};
use crate::record::image::Image;
use crate::trace::{GraphReason, Node, Time, TypeId};

/// After so many blocks, the other processes are shown that the collector is at work.
const BEAT: usize = 1 << 18;

/// Of `images[place]`, into the empty list `nodes`. From now on its calls of `realloc` are followed.
pub fn take(
    images: &mut [Image],
    place: usize,
    time: Time,
    reason: GraphReason,
    mut nodes: Vec<Node>,
) -> Option<Inventory> {
    let moves = images[place].tracker.as_mut()?.moves.replace(Moves::since(time));
    let image = &images[place];
    let heap = &image.tracker.as_ref()?.heap;
    let node = |(address, Block { size, counter, born, .. })| Node {
        address,
        size,
        born,
        origin: heap.origin(counter),
        type_id: TypeId::UNKNOWN,
    };
    heap.blocks.iter().for_each(|block| {
        nodes.push(node(block));
        if nodes.len().is_multiple_of(BEAT) {
            images.iter().for_each(Image::beat);
        }
    });
    Some(Inventory {
        process: heap.process,
        time,
        reason,
        nodes,
        reallocating: image.lanes.iter().filter_map(|lane| lane.reallocating).map(node).collect(),
        pooled: heap.pooled.iter().map(|(&address, &block)| node((address, block))).collect(),
        labels: image.tracker.as_ref()?.labels.list(),
        moves,
        older: None,
        forked: image.hello.forked,
        sample_bytes: None,
        lost_events: image.has_lost_events,
    })
}
