//! The roots that each reachable block depends on.
//!
//! A block that only one root leads to is dominated by it. The others are shared, and are told
//! apart by their sets of roots, so that every block has exactly one owner.

use hashbrown::HashMap;

use super::reach::{Reach, Source};
use crate::trace::{NodeId, RootId, RootKind, Table, ids};

ids! {
    OwnerId;
}

/// The most roots that an owner lists. It also bounds how often a block is visited.
const MAX_ROOTS: usize = 3;
const NO_ROOT: OwnerId = OwnerId(0);
const MANY_ROOTS: OwnerId = OwnerId(1);

/// A module is loaded at a multiple of this.
const PAGE: u64 = 4096;

/// Tells apart the globals of one name, such as statics of different files, and is the same in all
/// processes of a program: the place in its page, and how many of that name and place come before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Namesake(u64, u32);

#[derive(Clone, Default)]
pub struct Owner {
    pub roots: Vec<RootId>,
    /// Too many roots lead to its blocks to list them, and `roots` has only the nearest.
    pub has_many_roots: bool,
}

pub struct Owners {
    pub all: Table<OwnerId, Owner>,
    /// Means nothing for an unreachable block.
    pub of_node: Table<NodeId, OwnerId>,
    /// Roots that read the same, such as the frames of a recursion, count as the first of them.
    pub first_alike: Table<RootId, RootId>,
    pub namesakes: Table<RootId, Namesake>,
}

impl Owners {
    pub fn new(reach: &Reach) -> Self {
        let (namesakes, mut firsts) = (namesakes(reach), HashMap::new());
        let first_alike = reach.graph.roots.entries().map(|(id, root)| {
            *firsts.entry((root.kind, &root.name, &root.thread, namesakes[id])).or_insert(id)
        });
        let mut owners = Self {
            all: vec![Owner::default(); 2].into(),
            of_node: vec![NO_ROOT; reach.graph.nodes.len()].into(),
            first_alike: first_alike.collect(),
            namesakes,
        };
        let mut roots: Vec<_> = owners.first_alike.entries().map(|(id, &it)| (it, id)).collect();
        roots.sort_unstable();
        for same in roots.chunk_by(|a, b| a.0 == b.0) {
            let held = same.iter().flat_map(|&(_, root)| reach.retained_from(Source::Root(root)));
            owners.add(reach, same[0].0, held.collect());
        }
        owners.divide_by_nearest_root(reach);
        owners
    }

    /// Adds a root to the owner of all that `pending` leads to.
    fn add(&mut self, reach: &Reach, root: RootId, mut pending: Vec<NodeId>) {
        let first_new = OwnerId(self.all.len() as u32);
        let mut joined = HashMap::new();
        while let Some(node) = pending.pop() {
            let old = self.of_node[node];
            if old == MANY_ROOTS || old >= first_new {
                continue;
            }
            self.of_node[node] = *joined.entry(old).or_insert_with(|| {
                let roots = [&self.all[old].roots[..], &[root]].concat();
                match roots.len() > MAX_ROOTS {
                    true => MANY_ROOTS,
                    false => self.all.push(Owner { roots, has_many_roots: false }),
                }
            });
            pending.extend(reach.retained_from(Source::Block(node)));
        }
    }

    fn divide_by_nearest_root(&mut self, reach: &Reach) {
        let mut by_root = HashMap::new();
        for &node in reach.reachable() {
            let root = match reach.arrival(node).filter(|_| self.of_node[node] == MANY_ROOTS) {
                Some((Source::Root(root), _)) => self.first_alike[root],
                Some((Source::Block(from), _)) => self.all[self.of_node[from]].roots[0],
                None => continue,
            };
            self.of_node[node] = *(by_root.entry(root)).or_insert_with(|| {
                self.all.push(Owner { roots: vec![root], has_many_roots: true })
            });
        }
    }
}

fn namesakes(reach: &Reach) -> Table<RootId, Namesake> {
    let (mut known, mut counts) = (HashMap::new(), HashMap::<_, u32>::new());
    let all = reach.graph.roots.iter().map(|root| match root.kind {
        RootKind::Global => *known.entry((&root.name, root.address)).or_insert_with(|| {
            let count = counts.entry((&root.name, root.address % PAGE)).or_default();
            *count += 1;
            Namesake(root.address % PAGE, *count - 1)
        }),
        _ => Namesake::default(),
    });
    all.collect()
}
