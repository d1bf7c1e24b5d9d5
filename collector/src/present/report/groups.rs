//! The report by type, thread, module or process.

use super::header::moment;
use super::numbers;
use crate::analysis::{Figures, Grouping, Metric, Selection};
use crate::present::terminal::text::quoted;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted};
use crate::trace::{ModuleId, ProcessId, ThreadId};

/// Each group's name, its pid if it is one process, and its figures. Sites are not groups.
pub(super) fn named(
    selection: &Selection,
    grouping: Grouping,
) -> Vec<(String, Option<u32>, Figures)> {
    let trace = selection.trace;
    let of_type = |(_, sum)| ("unknown".into(), None, sum);
    let of_thread = |(id, sum): (ThreadId, _)| (trace.threads[id].clone(), None, sum);
    let of_module = |(id, sum): (Option<ModuleId>, _)| {
        (id.map_or("[no module]", |id| &trace.modules[id].path).into(), None, sum)
    };
    let of_process = |(id, sum): (ProcessId, _)| {
        let process = &trace.processes[id];
        let command = Vec::from_iter(process.command.iter().map(|word| quoted(word))).join(" ");
        match process.merged {
            0 => (command, Some(process.pid), sum),
            count => (format!("{} of {command}", counted(count, "process")), None, sum),
        }
    };
    match grouping {
        Grouping::Site => Vec::new(),
        Grouping::Type => selection.by_type().into_iter().map(of_type).collect(),
        Grouping::Thread => selection.by_thread().into_iter().map(of_thread).collect(),
        Grouping::Module => selection.by_module().into_iter().map(of_module).collect(),
        Grouping::Process => selection.by_process().into_iter().map(of_process).collect(),
    }
}

pub fn groups(page: &mut Page, selection: &Selection, grouping: Grouping, rows: usize) {
    use Column::{Optional, Right};
    let (title, name_column, peak) = match grouping {
        Grouping::Site | Grouping::Type => ("type", Column::Name, "at peak"),
        Grouping::Thread => ("thread", Column::Text, "at peak"),
        Grouping::Module => ("module", Column::Path, "at peak"),
        Grouping::Process => ("process", Column::Text, "own peak"),
    };
    let mut table = Table::new(&[Right, Right, Optional, Optional, Right, name_column]);
    let live = format!("live {}", moment(selection));
    let pid = if grouping == Grouping::Process { "pid" } else { "" };
    table.titles(&[peak, &live, "allocations", "allocated", pid, title]);
    let groups = named(selection, grouping);
    for (name, pid, figures) in groups.iter().take(rows) {
        let metrics =
            [Metric::PeakBytes, Metric::LiveBytes, Metric::Allocations, Metric::AllocatedBytes];
        let cells = metrics.map(|it| numbers::of(selection, figures, it).into());
        let pid = pid.map_or(String::new(), |pid| pid.to_string());
        table.row(cells.into_iter().chain([pid.into(), Cell(name.clone(), Tone::Strong)]));
    }
    table.rest(groups.len(), rows, title);
    page.gap();
    table.write(page);
}
