//! Finds the block that an address points into, in a few steps however many blocks there are.
//!
//! Blocks that lie close together form a cluster. A table for each cluster says which blocks start
//! in each KiB of it, called a grain, so only those few are searched.

use crate::trace::{Id, Node, NodeId};

const GRAIN_BITS: u32 = 10;
/// Blocks that start further apart than this are in different clusters.
const GAP: u64 = 64 << 10;

pub struct NodeIndex {
    lowest: u64,
    /// From `lowest` to the end of the last block.
    extent: u64,
    clusters: Vec<Cluster>,
    /// For each grain of each cluster, and for its end: how many nodes start before it.
    counts: Vec<u32>,
}

struct Cluster {
    start: u64,
    /// The places of its first and last grain in `counts`.
    first: usize,
    last: usize,
}

impl NodeIndex {
    /// `nodes` are in the order of their addresses.
    pub fn new(nodes: &[Node]) -> Self {
        let (mut clusters, mut counts, mut count) = (Vec::new(), Vec::new(), 0);
        for cluster in nodes.chunk_by(|a, b| b.address - a.address <= GAP) {
            let (start, first) = (cluster[0].address, counts.len());
            for node in cluster {
                counts.resize(first + ((node.address - start) >> GRAIN_BITS) as usize + 1, count);
                count += 1;
            }
            clusters.push(Cluster { start, first, last: counts.len() - 1 });
            counts.push(count);
        }
        let lowest = nodes.first().map_or(0, |node| node.address);
        let extent = nodes.last().map_or(0, |node| node.address + node.size.max(1) - lowest);
        Self { lowest, extent, clusters, counts }
    }

    /// `nodes` are those that it was made for. Only its start points into an empty block.
    #[inline]
    pub fn find(&self, nodes: &[Node], address: u64) -> Option<NodeId> {
        if address.wrapping_sub(self.lowest) >= self.extent {
            return None;
        }
        let cluster = &self.clusters[self.clusters.partition_point(|it| it.start <= address) - 1];
        let grain = cluster.first + ((address - cluster.start) >> GRAIN_BITS) as usize;
        let grain = grain.min(cluster.last);
        let (low, high) = (self.counts[grain] as usize, self.counts[grain + 1] as usize);
        let index = low + nodes[low..high].partition_point(|node| node.address <= address) - 1;
        let node = &nodes[index];
        (address - node.address < node.size.max(1)).then(|| NodeId::from_index(index))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_a_search_of_all_blocks(
            shapes in prop::collection::vec((0..20u32, 0..20u32, any::<u64>()), 0..60),
        ) {
            let mut end = 4096;
            let nodes: Vec<Node> = (shapes.into_iter())
                .map(|(gap, size, bits)| {
                    let (address, size) = (end + bits % (1 << gap), (bits >> 32) % (1 << size));
                    end = address + size.max(1);
                    Node { address, size, ..Node::default() }
                })
                .collect();
            let index = NodeIndex::new(&nodes);
            let near = nodes.iter().flat_map(|&Node { address, size, .. }| {
                [address - 1, address, address + size / 2, address + size - 1, address + size]
            });
            for address in near.chain([0, u64::MAX]) {
                let expected = nodes.iter().position(|node| {
                    address == node.address || (node.address..node.address + node.size).contains(&address)
                });
                prop_assert_eq!(index.find(&nodes, address).map(NodeId::index), expected);
            }
        }
    }
}
