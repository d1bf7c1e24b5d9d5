//! A heap graph as a V8 heap snapshot, for Chrome DevTools. It is written as it is walked.
//!
//! ```text
//! root -> (GC roots) -> (Globals), (Stacks), ... -> each root -> blocks
//!                    -> (Leaked) -> the block at which each leak begins
//! ```
//!
//! Only the pointers that retain are strong, so DevTools finds our dominators. A block that the
//! filters leave out has size 0: DevTools then lists it in no class, but still shows it in paths.

mod nodes;
mod rows;
mod trace_tree;

use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use serde_json::json;

use super::strings::Strings;
use crate::analysis::Selection;
use crate::analysis::heap::Heap;
use crate::trace::PackedGraph;
use nodes::{NODE_FIELDS, Nodes};
use rows::Rows;
use trace_tree::TraceTree;

/// The number of bars in a timeline.
const SAMPLES: u64 = 500;

/// With `timeline`, the snapshot also says when the blocks were allocated.
pub fn write(
    selection: &Selection,
    graph: &PackedGraph,
    timeline: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let heap = Heap::new(selection, graph)?;
    let mut strings = Strings::default();
    let tree = TraceTree::new(&heap);
    let nodes = Nodes::new(&heap, &tree, &mut strings)?;
    let (node_count, edge_count) = nodes.counts();
    ensure!(
        node_count * NODE_FIELDS.len() as u64 <= u64::from(u32::MAX),
        "the graph has {node_count} nodes, which is more than DevTools can number"
    );
    let head = json!({
        "meta": {
            "node_fields": NODE_FIELDS,
            "node_types": [nodes::NODE_TYPES, "string", "number", "number", "number", "number"],
            "edge_fields": ["type", "name_or_index", "to_node"],
            "edge_types": [nodes::EDGE_TYPES, "string_or_number", "node"],
            "trace_function_info_fields":
                ["function_id", "name", "script_name", "script_id", "line", "column"],
            "trace_node_fields": ["id", "function_info_index", "count", "size", "children"],
            "sample_fields": ["timestamp_us", "last_assigned_id"],
            "location_fields": ["object_index", "script_id", "line", "column"],
        },
        "node_count": node_count,
        "edge_count": edge_count,
        "trace_function_count": tree.function_count(),
    });
    let out = &mut BufWriter::with_capacity(64 << 10, out);
    write!(out, "{{\"snapshot\":{head},\n\"nodes\":[")?;
    nodes.write_nodes(&mut Rows::new(out))?;
    write!(out, "],\n\"edges\":[")?;
    nodes.write_edges(&mut Rows::new(out), &mut strings)?;
    write!(out, "],\n\"trace_function_infos\":[")?;
    tree.write_functions(&heap, &mut Rows::new(out), &mut strings)?;
    write!(out, "],\n\"trace_tree\":[")?;
    tree.write(out)?;
    write!(out, "],\n\"samples\":[")?;
    if timeline {
        write_samples(&heap, &nodes, &mut Rows::new(out))?;
    }
    write!(out, "],\n\"locations\":[],\n\"strings\":")?;
    serde_json::to_writer(&mut *out, &strings.all).map_err(std::io::Error::from)?;
    writeln!(out, "}}")?;
    Ok(out.flush()?)
}

/// For evenly spaced times, the highest id that was given out by then.
fn write_samples(heap: &Heap, nodes: &Nodes, rows: &mut Rows<impl Write>) -> Result<()> {
    // DevTools reads a time as a double.
    let end = (heap.info.time.0 / 1000).min(1 << 52);
    let step = end.div_ceil(SAMPLES).max(1);
    let mut highest = vec![0; end.div_ceil(step) as usize + 1];
    for (id, node) in heap.reach.graph.nodes.entries() {
        let slot = &mut highest[(node.born.0 / 1000).min(end).div_ceil(step) as usize];
        *slot = nodes.id(id).max(*slot);
    }
    let mut last = 0;
    (0..).zip(highest).try_for_each(|(index, id)| {
        last = id.max(last);
        rows.add([index * step, last])
    })
}
