//! Folded stacks, the input of flame graph tools: `outer;...;inner VALUE`.

use std::io::Write;

use anyhow::Result;

use super::labels;
use crate::analysis::{CallTree, Metric, NodeId, Selection};
use crate::present::terminal::text::safe;
use crate::trace::Pseudo;

/// One line for each distinct list of function names, in alphabetical order. The memory from before
/// an attach comes first.
pub fn write(selection: &Selection, metric: Metric, output: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    if let (Metric::LiveBytes, Some((bytes @ 1.., _))) = (metric, selection.earlier()) {
        writeln!(output, "{} {bytes}", Pseudo::AllocatedBeforeCollection.name())?;
    }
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

/// The format has no place for intervals, so the user is told them: a line for each site with at
/// least 1% of the total, largest first. There are none if the figures are exact.
pub fn intervals(selection: &Selection, metric: Metric) -> Vec<String> {
    let mut sites = selection.sample_bytes().map(|_| selection.site_sums()).unwrap_or_default();
    sites.retain(|(_, figures)| figures.get(metric) > selection.total.get(metric) / 100);
    sites.sort_by_key(|(_, figures)| std::cmp::Reverse(figures.get(metric)));
    let lines = sites.iter().map(|(site, figures)| {
        labels::intervals(selection, *site, &[labels::estimate(selection, figures, metric)])
    });
    lines.collect()
}
