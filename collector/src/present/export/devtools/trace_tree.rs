//! The stacks that one process had allocated at when its graph was taken, merged by function.

use std::io::Write;

use anyhow::Result;
use hashbrown::HashMap;

use super::rows::Rows;
use crate::analysis::heap::Heap;
use crate::analysis::{CallId, CallTree, NodeId};
use crate::present::export::strings::Strings;
use crate::trace::{Amount, Id, StackId, Table};

/// A node's id in the snapshot is its [`NodeId`] plus 1.
pub struct TraceTree {
    tree: CallTree,
    /// What was allocated with exactly each node's stack, freed or not.
    allocated: Table<NodeId, Amount>,
    /// For each function but the root's, which is number 0, the call with the lowest line.
    functions: Vec<CallId>,
    function_of: Table<CallId, usize>,
}

impl TraceTree {
    pub fn new(heap: &Heap) -> Self {
        let (profile, by_stack) = (heap.selection.profile, heap.allocated_by_stack());
        let calls = &profile.calls;
        let (mut functions, mut numbers) = (Vec::new(), HashMap::new());
        let mut function_of: Table<CallId, usize> = calls.all.iter().map(|_| 0).collect();
        let tree =
            CallTree::new(profile, by_stack.iter().map(|it| it.count > 0).collect(), |call| {
                function_of[call] = *numbers.entry(calls[call].function_id).or_insert_with(|| {
                    functions.push(call);
                    functions.len()
                });
                let first = &mut functions[function_of[call] - 1];
                *first = std::cmp::min_by_key(*first, call, |&it| calls[it].line.unwrap_or(!0));
                function_of[call]
            });
        let mut allocated: Table<NodeId, Amount> = vec![Amount::ZERO; tree.nodes.len()].into();
        by_stack.entries().for_each(|(stack, &amount)| allocated[tree.node_of[stack]] += amount);
        Self { tree, allocated, functions, function_of }
    }

    pub fn id(&self, stack: StackId) -> u64 {
        self.tree.node_of[stack].index() as u64 + 1
    }

    pub fn function_count(&self) -> usize {
        self.functions.len() + 1
    }

    pub fn write_functions(
        &self,
        heap: &Heap,
        rows: &mut Rows<impl Write>,
        strings: &mut Strings,
    ) -> Result<()> {
        rows.add([0, strings.add("(root)"), strings.add(""), 0, 0, 0])?;
        (1..).zip(&self.functions).try_for_each(|(id, &call)| {
            let call = &heap.selection.profile.calls[call];
            let module = call.module.map(|id| heap.selection.trace.modules[id].path.as_str());
            let script = strings.add(call.file.or(module).unwrap_or_default());
            rows.add([id, strings.add(&call.function), script, 0, call.line.unwrap_or(0).into(), 0])
        })
    }

    /// Each node is `id,function,count,bytes,[children]`.
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        write!(out, "1,0,0,0,[")?;
        let mut open = 0;
        for (node, call, depth) in self.tree.preorder(|_| ()) {
            if depth <= open {
                write!(out, "{},", "]".repeat(open + 1 - depth))?;
            }
            let Amount { count, bytes } = self.allocated[node];
            write!(out, "{},{},{count},{bytes},[", node.index() + 1, self.function_of[call])?;
            open = depth;
        }
        Ok(write!(out, "{}", "]".repeat(open + 1))?)
    }
}
