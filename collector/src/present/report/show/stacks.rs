//! The stacks that lead to a site.

use crate::analysis::{CallId, Metric, Role, Selection, SiteId};
use crate::present::report::header::moment;
use crate::present::report::numbers::{self, blocks};
use crate::present::report::places::place;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted};

/// The most lines that a stack takes, unless all frames are asked for.
const LINES: usize = 12;

pub fn write(page: &mut Page, selection: &Selection, site: SiteId, top: usize, all_frames: bool) {
    let stacks = selection.merged_stacks_of(site, all_frames);
    let (profile, sample) = (selection.profile, selection.sample_bytes());
    let mut table = Table::new(&[Column::Left, Column::Name, Column::Path]);
    for (number, (id, figures)) in (1..).zip(&stacks).take(top) {
        let text = format!(
            "{} at the peak, {} live {}, {} allocated",
            numbers::of(selection, figures, Metric::PeakBytes),
            numbers::of(selection, figures, Metric::LiveBytes),
            moment(selection),
            blocks(figures.estimate(Metric::Allocations, sample)),
        );
        table.heading(&format!("STACK {number}"), Tone::Strong, &text);
        let mut calls: Vec<_> = profile.calls.stack(*id).collect();
        if !all_frames {
            calls = without_runtime(selection, &calls);
        }
        let shown = if all_frames || calls.len() == LINES + 1 { calls.len() } else { LINES };
        for call in calls.iter().take(shown).map(|&id| &profile.calls[id]) {
            let tone = if call.role == Role::Runtime { Tone::Faint } else { Tone::Plain };
            let cells = [call.function.to_string(), place(profile, call)].map(|it| Cell(it, tone));
            table.row([" ".into()].into_iter().chain(cells));
        }
        if calls.len() > shown {
            let more = counted((calls.len() - shown) as u64, "more frame");
            table.remark(&format!("   … {more}; --all-frames shows them"));
        }
    }
    table.write(page);
    if stacks.len() > top {
        page.gap();
        let more = counted((stacks.len() - top) as u64, "more stack");
        page.paragraph(&format!("and {more}; --top shows more"), Tone::Faint);
    }
}

/// Leaves out the runtime, but for the function of it that the innermost own line calls.
fn without_runtime(selection: &Selection, stack: &[CallId]) -> Vec<CallId> {
    let is_own = |&id: &CallId| selection.profile.calls[id].role != Role::Runtime;
    let Some(first) = stack.iter().position(is_own) else { return stack.to_vec() };
    let entry = stack[..first].last().copied();
    entry.into_iter().chain(stack[first..].iter().copied().filter(is_own)).collect()
}
