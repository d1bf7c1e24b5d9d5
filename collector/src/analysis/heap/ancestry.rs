//! Tells the pointers that lead back to a block on their own path, such as a child's to its parent.

use super::reach::{Reach, Source};
use crate::trace::{NodeId, Table};

/// Numbers each block before those that are reached through it, and gives the end of their numbers.
pub struct Ancestry(Table<NodeId, (u32, u32)>);

impl Ancestry {
    pub fn new(reach: &Reach) -> Self {
        let parent = |node| match reach.arrival(node) {
            Some((Source::Block(from), _)) => Some(from),
            _ => None,
        };
        // At first the end is the size of the subtree, and then the number of its next child.
        let mut spans: Table<NodeId, (u32, u32)> = vec![(0, 1); reach.graph.nodes.len()].into();
        for &node in reach.reachable().iter().rev() {
            parent(node).into_iter().for_each(|from| spans[from].1 += spans[node].1);
        }
        let mut top = 0;
        for &node in reach.reachable() {
            let size = spans[node].1;
            let next = parent(node).map_or(&mut top, |from| &mut spans[from].1);
            let first = std::mem::replace(next, *next + size);
            spans[node] = (first, first + 1);
        }
        Self(spans)
    }

    pub fn leads_back(&self, from: Source, to: NodeId) -> bool {
        matches!(from, Source::Block(from) if (self.0[to].0..self.0[to].1).contains(&self.0[from].0))
    }
}
