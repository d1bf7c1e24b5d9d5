//! The stacks of both sides of a comparison as one tree, in which calls are merged by function name.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::{Comparison, NEW, OLD};
use crate::analysis::breakdown::main_parts::share;
use crate::analysis::{CallId, CallTree, Metric, NodeId};
use crate::trace::{StackId, Table};

/// By side and by metric.
type Sums = [[u64; Metric::ALL.len()]; 2];

#[derive(Clone, Default)]
pub struct ComparedCall {
    /// 0 for the root, which has no call.
    pub depth: usize,
    /// The side that `call` belongs to: the new one, if it has the node.
    pub side: usize,
    pub call: CallId,
    /// Of the stacks that end here, or in a callee that is left out.
    pub sums: Sums,
    parent: usize,
}

impl Comparison<'_> {
    /// The `limit` nodes with the largest share of any figure, in preorder. Also gives how many are
    /// left out.
    pub fn call_tree(&self, limit: usize) -> (Vec<ComparedCall>, usize) {
        let mut nodes = self.merged_calls();
        let mut totals = Vec::from_iter(nodes.iter().map(|it| it.sums));
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent] = sum(totals[node.parent], totals[index]);
        }
        let weight = |sums: &Sums| {
            let of = |at: usize| {
                share(sums[OLD][at].max(sums[NEW][at]), totals[0][OLD][at].max(totals[0][NEW][at]))
            };
            (0..Metric::ALL.len()).map(of).max()
        };
        // No node weighs more than its parent, which has the lower index.
        let mut order = Vec::from_iter(0..nodes.len());
        order.sort_by_cached_key(|&index| Reverse(weight(&totals[index])));
        let mut left_out = order.split_off(limit.clamp(1, order.len()));
        left_out.sort_unstable();
        for &index in left_out.iter().rev() {
            let ComparedCall { parent, sums, .. } = nodes[index];
            nodes[parent].sums = sum(nodes[parent].sums, sums);
        }
        let mut children = HashMap::<usize, Vec<usize>>::new();
        order[1..].iter().for_each(|&it| children.entry(nodes[it].parent).or_default().push(it));
        let (mut pending, mut tree) = (vec![0], Vec::new());
        while let Some(index) = pending.pop() {
            tree.push(nodes[index].clone());
            pending.extend(children.remove(&index).unwrap_or_default());
        }
        (tree, left_out.len())
    }

    /// Each after its parent.
    fn merged_calls(&self) -> Vec<ComparedCall> {
        let (mut nodes, mut known) = (vec![ComparedCall::default()], HashMap::new());
        for side in [NEW, OLD] {
            let (selection, stacks) = (self.sides[side], self.sides[side].stacks());
            let mut wanted: Table<StackId, _> = vec![false; selection.trace.frames.len()].into();
            stacks.iter().for_each(|&(stack, _)| wanted[stack] = true);
            let calls = &selection.profile.calls;
            let tree = CallTree::new(selection.profile, wanted, |call| calls[call].function_id);
            let mut places: Table<NodeId, usize> = vec![0].into();
            for &(parent, call) in tree.nodes.iter().skip(1) {
                let parent = places[parent];
                places.push(*known.entry((parent, &*calls[call].function)).or_insert_with(|| {
                    let depth = nodes[parent].depth + 1;
                    nodes.push(ComparedCall { depth, side, call, parent, sums: Sums::default() });
                    nodes.len() - 1
                }));
            }
            for (stack, figures) in stacks {
                let (node, mut own) = (&mut nodes[places[tree.node_of[stack]]], Sums::default());
                own[side] = Metric::ALL.map(|metric| figures.get(metric));
                node.sums = sum(node.sums, own);
            }
        }
        nodes
    }
}

fn sum(a: Sums, b: Sums) -> Sums {
    [OLD, NEW].map(|side| std::array::from_fn(|at| a[side][at].saturating_add(b[side][at])))
}
