//! Folded stacks, the input of flame graph tools: `outer;...;inner VALUE`.

use std::io::Write;

use anyhow::Result;

use crate::analysis::{CallTree, Metric, NodeId, Selection};
use crate::output::text::safe;

/// One line for each distinct list of function names, in alphabetical order.
pub fn write(selection: &Selection, metric: Metric, output: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    let tree = CallTree::top_down(selection, metric);
    let mut line = String::new();
    let mut pending = vec![(NodeId::ROOT, 0)];
    while let Some((id, length)) = pending.pop() {
        let node = &tree.nodes[id];
        line.truncate(length);
        if let Some(call) = node.call {
            let name = safe(&selection.profile.calls[call].function);
            line.push_str(if length > 0 { ";" } else { "" });
            line.extend(name.chars().map(|letter| if letter == ';' { ',' } else { letter }));
        }
        if node.own > 0 {
            writeln!(output, "{line} {}", node.own)?;
        }
        let mut children = tree.children(id).to_vec();
        children
            .sort_by_key(|&id| tree.nodes[id].call.map(|it| &selection.profile.calls[it].function));
        pending.extend(children.into_iter().rev().map(|child| (child, line.len())));
    }
    Ok(())
}
