//! Folded stacks, the input of flame graph tools: `outer;...;inner VALUE`.

use std::io::Write;

use anyhow::Result;

use super::labels;
use crate::analysis::{CallTree, Metric, Selection};
use crate::present::terminal::text::safe;
use crate::trace::Pseudo;

/// One line for each distinct list of function names, in alphabetical order. The memory from before
/// an attach comes first.
pub fn write(selection: &Selection, metric: Metric, output: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    if let (Metric::LiveBytes, Some((bytes @ 1.., _))) = (metric, selection.earlier()) {
        writeln!(output, "{} {bytes}", Pseudo::AllocatedBeforeCollection.name())?;
    }
    let ((tree, values), calls) = (CallTree::by_name(selection, metric), &selection.profile.calls);
    // The length of the line at each depth so far.
    let (mut line, mut lengths) = (String::new(), vec![0]);
    for (node, call, depth) in tree.preorder(|call| &calls[call].function) {
        lengths.truncate(depth);
        line.truncate(lengths[depth - 1]);
        line.push_str(if line.is_empty() { "" } else { ";" });
        line.push_str(&safe(&calls[call].function).replace(';', ","));
        lengths.push(line.len());
        if values[node] > 0 {
            writeln!(output, "{line} {}", values[node])?;
        }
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
