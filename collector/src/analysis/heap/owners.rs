//! The roots that each reachable block depends on.
//!
//! A block that only one root leads to is dominated by it. The others are shared, and are told
//! apart by their sets of roots, so that every block has exactly one owner.

use hashbrown::HashMap;

use super::reach::{Reach, Source};
use crate::trace::{NodeId, RootId, Table, ids};

ids! {
    OwnerId;
}

/// The most roots that an owner lists. It also bounds how often a block is visited.
const MAX_ROOTS: usize = 3;
const NOBODY: OwnerId = OwnerId(0);
const CROWD: OwnerId = OwnerId(1);

#[derive(Clone, Default)]
pub struct Owner {
    pub roots: Vec<RootId>,
    /// There are too many to list, and `roots` has only a near one.
    pub crowded: bool,
}

pub struct Owners {
    pub all: Table<OwnerId, Owner>,
    /// Means nothing for an unreachable block.
    pub of_node: Table<NodeId, OwnerId>,
    /// Roots that read the same, such as the frames of a recursion, count as the first of them.
    pub namesakes: Table<RootId, RootId>,
}

impl Owners {
    pub fn new(reach: &Reach) -> Self {
        let mut firsts = HashMap::new();
        let namesakes = (reach.graph.roots.entries())
            .map(|(id, root)| *firsts.entry((root.kind, &root.name, &root.thread)).or_insert(id));
        let mut owners = Self {
            all: vec![Owner::default(); 2].into(),
            of_node: vec![NOBODY; reach.graph.nodes.len()].into(),
            namesakes: namesakes.collect(),
        };
        let mut roots: Vec<_> = owners.namesakes.entries().map(|(id, &it)| (it, id)).collect();
        roots.sort_unstable();
        for same in roots.chunk_by(|a, b| a.0 == b.0) {
            let held = same.iter().flat_map(|&(_, root)| reach.retained_from(Source::Root(root)));
            owners.add(reach, same[0].0, held.collect());
        }
        owners.divide_crowd(reach);
        owners
    }

    /// Adds a root to the owner of all that `pending` leads to.
    fn add(&mut self, reach: &Reach, root: RootId, mut pending: Vec<NodeId>) {
        let first_new = OwnerId(self.all.len() as u32);
        let mut joined = HashMap::new();
        while let Some(node) = pending.pop() {
            let old = self.of_node[node];
            if old == CROWD || old >= first_new {
                continue;
            }
            self.of_node[node] = *joined.entry(old).or_insert_with(|| {
                let roots = [&self.all[old].roots[..], &[root]].concat();
                match roots.len() > MAX_ROOTS {
                    true => CROWD,
                    false => self.all.push(Owner { roots, crowded: false }),
                }
            });
            pending.extend(reach.retained_from(Source::Block(node)));
        }
    }

    fn divide_crowd(&mut self, reach: &Reach) {
        let mut crowds = HashMap::new();
        for &node in reach.reachable() {
            let root = match reach.arrival(node).filter(|_| self.of_node[node] == CROWD) {
                Some((Source::Root(root), _)) => self.namesakes[root],
                Some((Source::Block(from), _)) => self.all[self.of_node[from]].roots[0],
                None => continue,
            };
            self.of_node[node] = *(crowds.entry(root))
                .or_insert_with(|| self.all.push(Owner { roots: vec![root], crowded: true }));
        }
    }
}
