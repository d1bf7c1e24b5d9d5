//! Finds the linked lists of a graph by their shape: like blocks, each pointing to the next from one offset.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use itertools::Itertools;

use super::kinds::Kind;
use super::reach::{Reach, Source};
use crate::trace::{Edge, FieldId, NodeId, Table};

/// The fewest blocks that make a list.
const SHORTEST: usize = 4;
/// Links are looked for this far into a block.
const FARTHEST: u32 = 128 << 10;
/// A block with more pointers than this is not searched for a link back.
pub const MOST_POINTERS: usize = 64;
/// Two runs that merge are compared for so many links.
const COMPARED: usize = 256;
const END: NodeId = NodeId(u32::MAX);

pub struct Chain {
    pub members: Vec<NodeId>,
    /// The last member leads back to the first.
    pub is_ring: bool,
}

/// A block that is on several lists counts for the longest.
#[derive(Default)]
pub struct Chains {
    pub all: Vec<Chain>,
    /// The index of each block's chain, and its position there. It is empty if there is no chain.
    places: Vec<(u32, u32)>,
}

impl Chains {
    pub fn new(reach: &Reach, kind: impl Fn(NodeId) -> Kind) -> Self {
        let (links, count) = (links(reach, kind), reach.graph.nodes.len());
        let mut next: Table<NodeId, NodeId> = vec![END; count].into();
        let mut previous = next.clone();
        let mut found = Vec::new();
        for links in links.into_values().filter(|it| it.len() + 1 >= SHORTEST) {
            let mut merging = Vec::new();
            for &(from, to) in &links {
                match previous[to] {
                    END => (previous[to], next[from]) = (from, to),
                    _ => merging.push((from, to)),
                }
            }
            // A block that has left a list may still point into it. The longer run is the list.
            for (from, to) in merging {
                if next[previous[to]] == to && has_longer_run(&previous, from, previous[to]) {
                    next[previous[to]] = END;
                    (previous[to], next[from]) = (from, to);
                }
            }
            // What is left once every chain with a start has been taken lies on rings.
            for is_ring in [false, true] {
                for &(start, _) in links.iter().filter(|it| (previous[it.0] != END) == is_ring) {
                    let take = |&member: &NodeId| {
                        Some(std::mem::replace(&mut next[member], END)).filter(|&it| it != END)
                    };
                    let mut members = Vec::from_iter(std::iter::successors(Some(start), take));
                    members.truncate(members.len() - usize::from(is_ring));
                    found.extend((members.len() >= SHORTEST).then_some(Chain { members, is_ring }));
                }
            }
            links.iter().for_each(|&(_, to)| previous[to] = END);
        }
        found.sort_by_key(|chain| Reverse(chain.members.len()));
        let mut chains = Self::default();
        chains.places.resize(if found.is_empty() { 0 } else { count }, (u32::MAX, 0));
        for chain in found {
            if chain.members.iter().all(|&it| chains.place(it).is_none()) {
                for (position, member) in (0..).zip(&chain.members) {
                    chains.places[member.0 as usize] = (chains.all.len() as u32, position);
                }
                chains.all.push(chain);
            }
        }
        chains
    }

    /// Takes the first `count` members off a chain.
    pub fn trim(&mut self, chain: usize, count: usize) {
        let (members, places) = (&mut self.all[chain].members, &mut self.places);
        members.drain(..count).for_each(|it| places[it.0 as usize] = (u32::MAX, 0));
        members.iter().for_each(|it| places[it.0 as usize].1 -= count as u32);
    }

    /// The index of a block's chain, and its position there.
    pub fn place(&self, node: NodeId) -> Option<(usize, usize)> {
        let &(chain, position) = self.places.get(node.0 as usize)?;
        (chain != u32::MAX).then_some((chain as usize, position as usize))
    }

    pub fn has(&self, chain: usize, source: Source) -> bool {
        matches!(source, Source::Block(node) if self.place(node).is_some_and(|it| it.0 == chain))
    }

    /// Whether an edge joins two neighbours on a list, in either direction.
    pub fn is_link(&self, from: Source, to: NodeId) -> bool {
        let Source::Block(from) = from else { return false };
        self.place(to).zip(self.place(from)).is_some_and(|(a, b)| {
            let (chain, distance) = (&self.all[a.0], a.1.abs_diff(b.1));
            a.0 == b.0 && (distance == 1 || chain.is_ring && distance + 1 == chain.members.len())
        })
    }
}

fn has_longer_run(previous: &Table<NodeId, NodeId>, one: NodeId, other: NodeId) -> bool {
    let run =
        |end| std::iter::successors(Some(end), |&it| Some(previous[it]).filter(|&it| it != END));
    let first_uneven = run(one).zip_longest(run(other)).take(COMPARED).find(|it| !it.is_both());
    first_uneven.is_some_and(|it| it.is_left())
}

/// By offset, the pointers between blocks that are of one kind or size, or that point to each other.
/// Records that begin with a common header have a field of one name there.
fn links(reach: &Reach, kind: impl Fn(NodeId) -> Kind) -> BTreeMap<u32, Vec<(NodeId, NodeId)>> {
    let (graph, mut links) = (&reach.graph, BTreeMap::<_, Vec<_>>::new());
    let mut known = HashMap::new();
    let members = graph.fields.iter().map(|name| {
        let next = known.len();
        name.split_once('.').map(|(_, member)| *known.entry(member).or_insert(next))
    });
    let members: Table<FieldId, _> = members.collect();
    for &from in reach.reachable() {
        let size = graph.nodes[from].size;
        let near = reach.edges(Source::Block(from)).take_while(|it| it.0.offset < FARTHEST);
        for (edge, _) in near.filter(|&(edge, retains)| retains && edge.to != from) {
            let (to, onward) = (edge.to, graph.edges.of(edge.to));
            let goes_on = |it: &Edge| {
                it.offset == edge.offset
                    && members[it.field].is_some()
                    && members[it.field] == members[edge.field]
            };
            let is_alike = kind(from) == kind(to)
                || size > 0 && size == graph.nodes[to].size
                || onward.len() <= MOST_POINTERS
                    && onward.iter().any(|it| it.to == from || goes_on(it));
            if is_alike && reach.is_firmly_reached(from) && reach.is_firmly_reached(to) {
                links.entry(edge.offset).or_default().push((from, to));
            }
        }
    }
    links
}
