//! The dominator tree over the pointers that retain, by semi-NCA, without recursion.
//!
//! A block dominates another if every path from a root to the other goes through it. What it
//! dominates, itself included, is what it *retains*: the memory that would go if it went.
//!
//! While the tree is built, a block is known by its number in a depth-first search, from 1.
//! Number 0 stands for all roots together, and also points to each block that is leaked directly.

use std::hash::Hash;

use hashbrown::HashMap;

use super::predecessors::Predecessors;
use super::reach::{Reach, Source};
use crate::trace::{NodeId, Table};

pub struct Dominators {
    /// Every block, followed by those that it dominates.
    order: Vec<NodeId>,
    /// For each position in `order`, where those end.
    ends: Vec<u32>,
}

impl Dominators {
    pub fn new(reach: &Reach) -> Self {
        let (numbers, nodes, parents) = depth_first(reach);
        let mut semi: Vec<u32> = (0..nodes.len() as u32).collect();
        entries(reach).for_each(|node| semi[numbers[node] as usize] = 0);
        let predecessors = Predecessors::new(nodes.len(), || {
            numbers.entries().flat_map(|(node, &from)| {
                let numbers = &numbers;
                reach.retained_from(Source::Block(node)).map(move |to| (from, numbers[to]))
            })
        });
        drop(numbers);
        semidominators(&parents, &predecessors, &mut semi);
        drop(predecessors);
        Self::lay_out(&nodes, &immediate_dominators(parents, semi))
    }

    /// What the blocks of each key retain together. Bytes under several of them count once.
    pub fn retained_by<K: Hash + Eq>(
        &self,
        size: impl Fn(NodeId) -> u64,
        key: impl Fn(NodeId) -> Option<K>,
    ) -> HashMap<K, u64> {
        let mut before = Vec::with_capacity(self.order.len() + 1);
        before.push(0);
        self.order.iter().for_each(|&node| before.push(before[before.len() - 1] + size(node)));
        let mut sums: HashMap<K, (usize, u64)> = HashMap::new();
        for (position, (&node, &end)) in self.order.iter().zip(&self.ends).enumerate() {
            let Some(key) = key(node) else { continue };
            let (counted_to, sum) = sums.entry(key).or_default();
            if position >= *counted_to {
                *counted_to = end as usize;
                *sum += before[end as usize] - before[position];
            }
        }
        sums.into_iter().map(|(key, (_, sum))| (key, sum)).collect()
    }

    /// A dominator's number is lower than those of the blocks that it dominates.
    fn lay_out(nodes: &[NodeId], dominators: &[u32]) -> Self {
        let count = nodes.len() - 1;
        // First the size of each subtree; once it is placed, where its next child goes.
        let mut slots = vec![1u32; nodes.len()];
        for number in (1..=count).rev() {
            slots[dominators[number] as usize] += slots[number];
        }
        slots[0] = 0;
        let mut tree = Self { order: vec![NodeId(0); count], ends: vec![0; count] };
        for number in 1..=count {
            let dominator = dominators[number] as usize;
            let position = slots[dominator];
            slots[dominator] += slots[number];
            slots[number] = position + 1;
            tree.order[position as usize] = nodes[number];
            tree.ends[position as usize] = slots[dominator];
        }
        tree
    }
}

/// The blocks that number 0 points to.
fn entries(reach: &Reach) -> impl Iterator<Item = NodeId> {
    (reach.graph.roots.entries())
        .flat_map(|(root, _)| reach.retained_from(Source::Root(root)))
        .chain(reach.leaks().map(|leak| leak[0]))
}

/// Each block's number, and for each number its block and its parent's number.
fn depth_first(reach: &Reach) -> (Table<NodeId, u32>, Vec<NodeId>, Vec<u32>) {
    let count = reach.graph.nodes.len();
    let mut numbers: Table<NodeId, u32> = vec![0; count].into();
    let (mut nodes, mut parents) = (vec![NodeId(0); count + 1], vec![0; count + 1]);
    // How many of its edges each block has followed. With `parents`, this is the stack.
    let mut followed = vec![0u32; count + 1];
    let (mut entries, mut current, mut last) = (entries(reach), 0, 0);
    loop {
        let next = if current == 0 {
            let Some(entry) = entries.next() else { return (numbers, nodes, parents) };
            Some(entry)
        } else if let Some((edge, retains)) =
            reach.edge(Source::Block(nodes[current]), followed[current] as usize)
        {
            followed[current] += 1;
            retains.then_some(edge.to)
        } else {
            current = parents[current] as usize;
            None
        };
        if let Some(node) = next.filter(|&node| numbers[node] == 0) {
            last += 1;
            (numbers[node], nodes[last], parents[last]) = (last as u32, node, current as u32);
            current = last;
        }
    }
}

/// Lowers each entry of `semi` to the block's semidominator.
fn semidominators(parents: &[u32], predecessors: &Predecessors, semi: &mut [u32]) {
    // The blocks that are done form a forest with compressed paths. `lowest` is the lowest
    // semidominator from a block up to, but not including, its ancestor.
    let (mut ancestors, mut lowest) = (parents.to_vec(), semi.to_vec());
    let mut path = Vec::new();
    for number in (1..parents.len()).rev() {
        for &from in predecessors.of(number as u32) {
            if from as usize <= number {
                semi[number] = semi[number].min(from);
                continue;
            }
            let mut top = from as usize;
            while ancestors[top] as usize > number {
                path.push(top as u32);
                top = ancestors[top] as usize;
            }
            while let Some(below) = path.pop() {
                let below = below as usize;
                (ancestors[below], lowest[below]) =
                    (ancestors[top], lowest[below].min(lowest[top]));
                top = below;
            }
            semi[number] = semi[number].min(lowest[from as usize]);
        }
        lowest[number] = semi[number];
    }
}

/// A block's immediate dominator is the first of its parent's dominators that is not above its
/// semidominator. Climbing to it one at a time would be quadratic for a list whose end points to
/// many shared blocks, so each block also has a skew-binary jump pointer.
fn immediate_dominators(parents: Vec<u32>, semi: Vec<u32>) -> Vec<u32> {
    let mut dominators = parents;
    let (mut jumps, mut depths) = (vec![0u32; semi.len()], vec![0u32; semi.len()]);
    for number in 1..semi.len() {
        let mut up = dominators[number] as usize;
        while up as u32 > semi[number] {
            up = if jumps[up] > semi[number] { jumps[up] } else { dominators[up] } as usize;
        }
        let (once, twice) = (jumps[up] as usize, jumps[jumps[up] as usize] as usize);
        let even = depths[up] - depths[once] == depths[once] - depths[twice];
        dominators[number] = up as u32;
        depths[number] = depths[up] + 1;
        jumps[number] = if even { twice } else { up } as u32;
    }
    dominators
}
