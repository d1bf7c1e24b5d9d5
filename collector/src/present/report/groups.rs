//! The report by type, thread, module or process.

use super::header::moment;
use super::numbers;
use crate::analysis::{Figures, Group, Grouping, Metric, Selection};
use crate::present::terminal::text::quoted;
use crate::present::terminal::units::counted;
use crate::present::terminal::{Cell, Column, Page, Table, Tone};

/// A group under its name.
pub(super) struct Named {
    pub name: String,
    /// For a process.
    pub pid: Option<u32>,
    pub figures: Figures,
}

/// Largest first. Sites are not groups.
pub(super) fn named(selection: &Selection, grouping: Grouping) -> Vec<Named> {
    fn all<K>(groups: Vec<Group<K>>, name: impl Fn(K) -> (String, Option<u32>)) -> Vec<Named> {
        let named = |Group { key, figures }| {
            let (name, pid) = name(key);
            Named { name, pid, figures }
        };
        groups.into_iter().map(named).collect()
    }
    let trace = selection.trace;
    match grouping {
        Grouping::Site => Vec::new(),
        Grouping::Type => all(selection.by_type(), |_| ("unknown".into(), None)),
        Grouping::Thread => all(selection.by_thread(), |id| (trace.threads[id].clone(), None)),
        Grouping::Module => all(selection.by_module(), |id| {
            (id.map_or("[no module]", |id| &trace.modules[id].path).into(), None)
        }),
        Grouping::Process => all(selection.by_process(), |id| {
            let process = &trace.processes[id];
            let words: Vec<_> = process.command.iter().map(|word| quoted(word)).collect();
            match process.merged {
                0 => (words.join(" "), Some(process.pid)),
                count => (format!("{} of {}", counted(count, "process"), words.join(" ")), None),
            }
        }),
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
    for Named { name, pid, figures } in groups.iter().take(rows) {
        table.row([
            numbers::peak(selection, figures).into(),
            numbers::of(selection, figures, Metric::LiveBytes).into(),
            numbers::of(selection, figures, Metric::Allocations).into(),
            numbers::of(selection, figures, Metric::AllocatedBytes).into(),
            pid.map_or(String::new(), |pid| pid.to_string()).into(),
            Cell(name.clone(), Tone::Strong),
        ]);
    }
    table.rest(groups.len(), rows, title);
    page.gap();
    table.write(page);
}
