//! The stacks that lead to a site.

use crate::analysis::{CallId, Calls, Figures, Metric, Role, Selection};
use crate::present::report::header::moment;
use crate::present::report::numbers::{self, blocks};
use crate::present::report::places::place;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted};
use crate::trace::StackId;

/// The most lines that a stack takes, unless it needs more to reach the application.
const LINES: usize = 12;
/// How many frames are kept at each end of the innermost run of dependencies' frames.
const RUN_ENDS: usize = 3;

enum Row {
    Call(CallId),
    /// So many frames of dependencies, of which this is the outermost.
    Folded(usize, CallId),
}

/// `is_asked` tells the calls that the user has asked about.
pub fn write(
    page: &mut Page,
    selection: &Selection,
    stacks: &[(StackId, Figures)],
    is_asked: &dyn Fn(CallId) -> bool,
    top: usize,
    all_frames: bool,
) {
    let (profile, sample) = (selection.profile, selection.sample_bytes());
    let mut table = Table::new(&[Column::Left, Column::Name, Column::Path]);
    for (number, (id, figures)) in (1..).zip(stacks).take(top) {
        let text = format!(
            "{} at the peak, {} live {}, {} allocated",
            numbers::of(selection, figures, Metric::PeakBytes),
            numbers::of(selection, figures, Metric::LiveBytes),
            moment(selection),
            blocks(figures.estimate(Metric::Allocations, sample)),
        );
        table.heading(&format!("STACK {number}"), Tone::Strong, &text);
        let calls: Vec<_> = profile.calls.stack(*id).collect();
        let (rows, left) = match all_frames {
            true => (calls.into_iter().map(Row::Call).collect(), 0),
            false => shortened(&profile.calls, &calls, is_asked),
        };
        for row in rows {
            let (cells, tone) = match row {
                Row::Call(id) => {
                    let call = &profile.calls[id];
                    let is_faint =
                        call.role != Role::Own && call.role != Role::Marker && !is_asked(id);
                    let tone = if is_faint { Tone::Faint } else { Tone::Plain };
                    ([call.function.to_string(), place(profile, call)], tone)
                }
                Row::Folded(count, id) => {
                    let text = format!("… {count} frames from {}", profile.calls[id].package);
                    ([text, String::new()], Tone::Faint)
                }
            };
            table.row([" ".into()].into_iter().chain(cells.map(|it| Cell(it, tone))));
        }
        if left > 0 {
            let more = counted(left as u64, "more frame");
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

/// Folds the dependencies' frames, and ends no earlier than the caller of both the application's
/// first frame and the one that was asked about. Also returns how many frames are left after that.
fn shortened(
    calls: &Calls,
    stack: &[CallId],
    is_asked: &dyn Fn(CallId) -> bool,
) -> (Vec<Row>, usize) {
    let stack = without_runtime(calls, stack, is_asked);
    let is_own = |id: CallId| calls[id].role == Role::Own && !calls[id].is_wrapper;
    let first_own = stack.iter().position(|&id| is_own(id));
    let needed = first_own.max(stack.iter().position(|&id| is_asked(id))).unwrap_or(0) + 2;
    let folds =
        |id: CallId| first_own.is_some() && calls[id].role == Role::Dependency && !is_asked(id);
    let (mut rows, mut done) = (Vec::new(), 0);
    for run in stack.chunk_by(|&a, &b| folds(a) && folds(b)) {
        if rows.len() >= LINES && done >= needed && done + 1 < stack.len() {
            break;
        }
        let ends = if Some(done) < first_own { RUN_ENDS } else { 0 };
        let hidden = if run.len() > 2 * ends + 2 { ends..run.len() - ends } else { 0..0 };
        rows.extend(run[..hidden.start].iter().copied().map(Row::Call));
        rows.extend(run[hidden.clone()].last().map(|&id| Row::Folded(hidden.len(), id)));
        rows.extend(run[hidden.end..].iter().copied().map(Row::Call));
        done += run.len();
    }
    (rows, stack.len() - done)
}

/// Leaves out the runtime, but for the function of it that the innermost other line calls.
fn without_runtime(
    calls: &Calls,
    stack: &[CallId],
    is_asked: &dyn Fn(CallId) -> bool,
) -> Vec<CallId> {
    let Some(first) = stack.iter().position(|&id| calls[id].role != Role::Runtime) else {
        return stack.to_vec();
    };
    let is_kept = |&(at, id): &(usize, CallId)| {
        at + 1 == first || calls[id].role != Role::Runtime || is_asked(id)
    };
    stack.iter().copied().enumerate().filter(is_kept).map(|it| it.1).collect()
}
