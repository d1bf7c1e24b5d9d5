//! The stacks that one process had allocated at when its graph was taken, merged by function.

use std::io::Write;

use anyhow::Result;
use hashbrown::HashMap;

use super::rows::Rows;
use crate::analysis::heap::Heap;
use crate::analysis::{CallId, FunctionId};
use crate::present::export::strings::Strings;
use crate::trace::{Amount, OriginId, StackId, Table};

#[derive(Default)]
struct TraceNode {
    function: usize,
    /// What was allocated with exactly this stack, freed or not.
    allocated: Amount,
    children: Vec<usize>,
}

pub struct TraceTree {
    /// The root is first. A node's id is its position plus 1.
    nodes: Vec<TraceNode>,
    /// For each function but the root's, the call with the lowest line.
    functions: Vec<CallId>,
    of_stack: Table<StackId, u32>,
}

impl TraceTree {
    pub fn new(heap: &Heap) -> Self {
        let (trace, calls) = (heap.selection.trace, &heap.selection.profile.calls);
        let allocated = allocated(heap);
        let needed = allocated.iter().map(|it| it.count > 0).collect();

        let mut tree = Self {
            nodes: vec![TraceNode::default()],
            functions: Vec::new(),
            of_stack: vec![0; trace.frames.len()].into(),
        };
        let (mut functions, mut known) = (HashMap::<FunctionId, usize>::new(), HashMap::new());
        for (id, frame) in trace.with_callers(needed) {
            let mut node = tree.of_stack[frame.parent] as usize;
            for &call in calls.at(frame.location).iter().rev() {
                let function = *functions.entry(calls[call].function_id).or_insert_with(|| {
                    tree.functions.push(call);
                    tree.functions.len()
                });
                let first = &mut tree.functions[function - 1];
                *first = std::cmp::min_by_key(*first, call, |&it| calls[it].line.unwrap_or(!0));
                node = *known.entry((node, function)).or_insert_with(|| {
                    let child = tree.nodes.len();
                    tree.nodes[node].children.push(child);
                    tree.nodes.push(TraceNode { function, ..TraceNode::default() });
                    child
                });
            }
            tree.of_stack[id] = node as u32;
            tree.nodes[node].allocated += allocated[id];
        }
        tree
    }

    pub fn id(&self, stack: StackId) -> u64 {
        u64::from(self.of_stack[stack]) + 1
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

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let mut open = vec![[0].iter().enumerate()];
        while let Some(siblings) = open.last_mut() {
            if let Some((position, &index)) = siblings.next() {
                let TraceNode { function, allocated: Amount { count, bytes }, children } =
                    &self.nodes[index];
                let comma = if position > 0 { "," } else { "" };
                write!(out, "{comma}{},{function},{count},{bytes},[", index + 1)?;
                open.push(children.iter().enumerate());
            } else {
                open.pop();
                out.write_all(if open.is_empty() { b"" } else { b"]" })?;
            }
        }
        Ok(())
    }
}

/// Blocks that are older than the recording are in no bucket, so the graph is a lower bound.
fn allocated(heap: &Heap) -> Table<StackId, Amount> {
    let (selection, trace) = (heap.selection, heap.selection.trace);
    let born = selection.allocated_before(heap.info.time);
    let mut live: Table<OriginId, Amount> = vec![Amount::ZERO; trace.origins.len()].into();
    for (_, node) in heap.reach.graph.nodes.entries().filter(|&(id, _)| heap.counts(id)) {
        live[node.origin] += Amount { count: 1, bytes: node.size };
    }
    let mut stacks: Table<StackId, Amount> = vec![Amount::ZERO; trace.frames.len()].into();
    for (id, origin) in trace.origins.entries() {
        if origin.process == heap.info.process && selection.has_origin(id) {
            stacks[origin.stack] += std::cmp::max_by_key(born[id], live[id], |it| it.count);
        }
    }
    stacks
}
