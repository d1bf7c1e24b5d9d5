//! The report as a tree of calls.

use anyhow::Result;

use super::header::moment;
use super::numbers::{figure, margin, marked, unit};
use super::places::place;
use crate::analysis::{Direction, Metric, Selection};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted, percent, short_function};

/// Deeper branches are not indented further.
const INDENT_LIMIT: usize = 12;

pub fn tree(
    page: &mut Page,
    selection: &Selection,
    direction: Direction,
    metric: Metric,
    rows: usize,
) -> Result<()> {
    let unit = unit(metric);
    let sample = selection.sample_bytes();
    let what = match metric {
        Metric::Allocations => "allocations".into(),
        Metric::AllocatedBytes => "allocated".into(),
        Metric::LiveCount => format!("blocks live {}", moment(selection)),
        Metric::LiveBytes => format!("live {}", moment(selection)),
        Metric::PeakBytes => "at the peak".into(),
    };
    let (title, below) = match direction {
        Direction::TopDown => ("TOP-DOWN", "what it calls"),
        Direction::BottomUp => ("BOTTOM-UP", "its callers"),
    };
    let total = selection.total.estimate(metric, sample);
    let advice = match total.value {
        0 => "try --at peak or --metric allocations".into(),
        _ => format!("below each line, {below}"),
    };
    let mut table =
        Table::new(&[Column::Right, Column::Right, Column::Right, Column::Text, Column::Path]);
    table.heading(title, Tone::Strong, &format!("{} {what}; {advice}", figure(total, unit)));
    let room = page.screen.width.saturating_sub(40).min(64);
    for row in selection.pruned_tree(direction, metric, rows)? {
        let call = &selection.profile.calls[row.call];
        let indent = "  ".repeat(row.depth.min(INDENT_LIMIT));
        if row.skipped > 0 {
            let text = format!("{indent}  … {}", counted(row.skipped as u64, "more call"));
            table.row(["".into(), "".into(), "".into(), Cell(text, Tone::Faint)]);
        }
        let name = short_function(&call.function, room.saturating_sub(indent.len() + 2).max(16));
        let (mark, tone) = if row.opens { ('+', Tone::Strong) } else { (' ', Tone::Plain) };
        let estimate = row.figures.estimate(metric, sample);
        table.row([
            marked(estimate, unit).into(),
            Cell(margin(estimate, unit), Tone::Faint),
            percent(estimate.value, total.value).into(),
            Cell(format!("{indent}{mark} {name}"), tone),
            place(selection.profile, call).into(),
        ]);
    }
    table.write(page);
    Ok(())
}
