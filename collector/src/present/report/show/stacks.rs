//! The stacks that lead to a site.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::analysis::{CallId, Figures, Metric, Role, Selection};
use crate::present::report::header::{blocks, figure, moment};
use crate::present::report::places::place;
use crate::present::terminal::units::{self, counted};
use crate::present::terminal::{Cell, Column, Page, Table, Tone};
use crate::trace::{LocationId, OriginId, StackId};

/// The most lines that a stack takes, unless all frames are asked for.
const LINES: usize = 12;

pub struct Stack {
    /// One of those that look the same.
    pub id: StackId,
    pub figures: Figures,
}

/// Stacks that read the same are added up: without `all_frames`, see [`telling`].
pub fn ranked(
    selection: &Selection,
    keep: impl Fn(OriginId) -> bool,
    all_frames: bool,
) -> Vec<Stack> {
    let (trace, calls) = (selection.trace, &selection.profile.calls);
    let mut lists = HashMap::new();
    let looks: crate::trace::Table<LocationId, Option<usize>> = (trace.locations.entries())
        .map(|(location, _)| {
            let mut list = calls.at(location).to_vec();
            list.retain(|&id| all_frames || calls[id].role != Role::Runtime);
            let next = lists.len();
            (!list.is_empty()).then(|| *lists.entry(list).or_insert(next))
        })
        .collect();
    let mut known = HashMap::new();
    let shapes = trace.fold_stacks(0, |outer, location| {
        let next = known.len() + 1;
        looks[location].map_or(outer, |look| *known.entry((outer, look)).or_insert(next))
    });
    let mut examples = HashMap::new();
    let sums = selection.sum_by(|origin| {
        let stack = trace.origins[origin].stack;
        keep(origin).then(|| {
            let runtime = calls.stack(stack).take_while(|&id| calls[id].role == Role::Runtime);
            let entry = runtime.last().map(|id| calls[id].function_id);
            *examples.entry((shapes[stack], entry)).or_insert(stack)
        })
    });
    let mut stacks: Vec<_> = sums.into_iter().map(|(id, figures)| Stack { id, figures }).collect();
    stacks.sort_by_key(|Stack { figures, .. }| {
        Reverse((figures.peak.bytes.max(figures.live.bytes), figures.allocated.count))
    });
    stacks
}

pub fn write(
    page: &mut Page,
    selection: &Selection,
    stacks: &[Stack],
    top: usize,
    all_frames: bool,
) {
    let (profile, sample) = (selection.profile, selection.sample_bytes());
    let mut table = Table::new(&[Column::Left, Column::Name, Column::Path]);
    for (number, Stack { id, figures }) in (1..).zip(stacks).take(top) {
        let text = format!(
            "{} at the peak, {} live {}, {} allocated",
            figure(figures.peak_estimate(sample), units::bytes),
            figure(figures.estimate(Metric::LiveBytes, sample), units::bytes),
            moment(selection),
            blocks(figures.estimate(Metric::Allocations, sample)),
        );
        table.heading(&format!("STACK {number}"), Tone::Strong, &text);
        let mut calls: Vec<_> = profile.calls.stack(*id).collect();
        if !all_frames {
            calls = telling(selection, &calls);
        }
        let shown = if all_frames || calls.len() == LINES + 1 { calls.len() } else { LINES };
        for call in calls.iter().take(shown).map(|&id| &profile.calls[id]) {
            let tone = if call.role == Role::Runtime { Tone::Faint } else { Tone::Plain };
            table.row([
                " ".into(),
                Cell(call.function.to_string(), tone),
                Cell(place(profile, call), tone),
            ]);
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
fn telling(selection: &Selection, stack: &[CallId]) -> Vec<CallId> {
    let is_own = |&id: &CallId| selection.profile.calls[id].role != Role::Runtime;
    let Some(first) = stack.iter().position(is_own) else { return stack.to_vec() };
    let entry = stack[..first].last().copied();
    entry.into_iter().chain(stack[first..].iter().copied().filter(is_own)).collect()
}
