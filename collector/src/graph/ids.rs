//! Gives blocks ids that last from graph to graph.
//!
//! The table of live blocks has no room for ids, and needs none: a block that was born before the
//! last graph is the one that had its address then. Only `realloc` breaks that rule, so its moves
//! are noted from the first graph on.

use hashbrown::HashMap;

use crate::trace::{Node, Time};

/// A block, by its address and its time of birth.
type BlockKey = (u64, Time);

/// Where `realloc` has taken the blocks that were live at one moment.
pub struct Moves {
    since: Time,
    /// From a present address to the birth of the block there, and what it was at first.
    moved: HashMap<u64, (Time, BlockKey)>,
}

impl Moves {
    pub fn since(since: Time) -> Self {
        Self { since, moved: HashMap::new() }
    }

    #[inline(never)]
    pub fn note(&mut self, old: BlockKey, new: BlockKey) {
        if let Some(original) = self.original(old) {
            if original != old {
                self.moved.remove(&old.0);
            }
            self.moved.insert(new.0, (new.1, original));
        }
    }

    /// `None` if the block is new.
    fn original(&self, (address, born): BlockKey) -> Option<BlockKey> {
        // A block that its pool has moved keeps its time of birth.
        let moved = self.moved.get(&address).filter(|moved| moved.0 == born).map(|moved| moved.1);
        moved.or((born < self.since).then_some((address, born)))
    }
}

/// What is kept of a process between its graphs.
#[derive(Default)]
pub struct Ids {
    given: u64,
    /// The last graph's addresses and ids, as encoded differences: some three bytes a block.
    last: Vec<u8>,
    /// Since the last graph, oldest first. A cancelled graph adds to them.
    moves: Vec<Moves>,
}

impl Ids {
    pub fn follow(&mut self, moves: Option<Moves>) {
        self.moves.extend(moves.filter(|_| !self.last.is_empty()));
    }

    /// `nodes` are in the order of their addresses.
    pub fn assign(&mut self, nodes: &[Node]) -> Vec<u64> {
        let last = decode(&self.last);
        let known = |node: &Node| {
            let now = (node.address, node.born);
            let (address, _) =
                self.moves.iter().rev().try_fold(now, |key, moves| moves.original(key))?;
            Some(last[last.binary_search_by_key(&address, |it| it.0).ok()?].1)
        };
        let mut ids: Vec<u64> = match last.is_empty() {
            true => vec![0; nodes.len()],
            false => nodes.iter().map(|node| known(node).unwrap_or(0)).collect(),
        };
        drop(last);

        // Those that are older than the recording come first, and need no sorting.
        let mut new = Vec::new();
        for (index, (node, id)) in nodes.iter().zip(&mut ids).enumerate().filter(|it| *it.1.1 == 0)
        {
            if node.is_older() {
                self.given += 1;
                *id = self.given;
            } else {
                new.push((node.born, index));
            }
        }
        new.sort_unstable();
        for (_, index) in new {
            self.given += 1;
            ids[index] = self.given;
        }
        self.last = encode(nodes.iter().map(|node| node.address).zip(ids.iter().copied()));
        self.moves.clear();
        ids
    }
}

fn encode(blocks: impl Iterator<Item = (u64, u64)>) -> Vec<u8> {
    let (mut bytes, mut previous) = (Vec::new(), (0, 0));
    for block @ (address, id) in blocks {
        let step = (address - previous.0, id.wrapping_sub(previous.1) as i64);
        bytes = postcard::to_extend(&step, bytes).expect("numbers can be encoded");
        previous = block;
    }
    bytes.shrink_to_fit();
    bytes
}

fn decode(mut bytes: &[u8]) -> Vec<(u64, u64)> {
    let (mut blocks, mut block) = (Vec::new(), (0, 0u64));
    while let Ok(((distance, step), rest)) = postcard::take_from_bytes::<(u64, i64)>(bytes) {
        (block, bytes) = ((block.0 + distance, block.1.wrapping_add_signed(step)), rest);
        blocks.push(block);
    }
    blocks
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Each block carries a serial number through `realloc`. Ids must match those one to one.
        #[test]
        fn ids_follow_blocks(steps in prop::collection::vec((0..10u8, 1..12u64, 1..12u64), 0..200)) {
            let (mut ids, mut moves) = (Ids::default(), None::<Moves>);
            let mut live: BTreeMap<u64, (Time, u64)> = BTreeMap::new();
            let (mut by_serial, mut by_id) = (BTreeMap::new(), BTreeMap::new());
            for (now, (action, from, to)) in (1..).map(Time).zip(steps) {
                match action {
                    0..3 => _ = live.insert(from, (now, now.0)),
                    3 => _ = live.remove(&from),
                    4..8 => if let Some((born, serial)) = live.remove(&from) {
                        live.insert(to, (now, serial));
                        moves.iter_mut().for_each(|moves| moves.note((from, born), (to, now)));
                    },
                    // A graph that is cancelled.
                    8 => ids.follow(moves.replace(Moves::since(now))),
                    _ => {
                        ids.follow(moves.replace(Moves::since(now)));
                        let node = |(&address, &(born, _))| Node { address, born, ..Node::default() };
                        let nodes: Vec<Node> = live.iter().map(node).collect();
                        for (id, &(_, serial)) in ids.assign(&nodes).into_iter().zip(live.values()) {
                            prop_assert_eq!(*by_serial.entry(serial).or_insert(id), id);
                            prop_assert_eq!(*by_id.entry(id).or_insert(serial), serial);
                        }
                    }
                }
            }
        }
    }
}
