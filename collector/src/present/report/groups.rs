//! The report by type, thread, package, module or process.

use Column::{Name, Notes, Right};
use anyhow::Result;

use super::header::moment;
use super::heap::intro;
use super::numbers;
use super::places::place;
use crate::analysis::heap::{Class, Graphs};
use crate::analysis::{Figures, Grouping, Metric, Selection};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted, quoted, units};
use crate::trace::{ModuleId, ProcessId, ThreadId};

/// Each group's name, its pid if it is one process, and its figures. Sites are not groups, and
/// without a heap graph all blocks are of one unknown type.
pub fn named(selection: &Selection, grouping: Grouping) -> Vec<(String, Option<u32>, Figures)> {
    let trace = selection.trace;
    let of_thread = |(id, sum): (ThreadId, _)| (trace.threads[id].clone(), None, sum);
    let of_package = |((name, is_own), sum): ((&str, bool), _)| {
        (format!("{name}{}", if is_own { " (own)" } else { "" }), None, sum)
    };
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
        Grouping::Type if selection.origins().next().is_some() => {
            vec![("unknown".into(), None, selection.total)]
        }
        Grouping::Site | Grouping::Type => Vec::new(),
        Grouping::Thread => selection.by_thread().into_iter().map(of_thread).collect(),
        Grouping::Package => selection.by_package().into_iter().map(of_package).collect(),
        Grouping::Module => selection.by_module().into_iter().map(of_module).collect(),
        Grouping::Process => selection.by_process().into_iter().map(of_process).collect(),
    }
}

pub fn write(page: &mut Page, selection: &Selection, by: Grouping, rows: usize) -> Result<()> {
    if by == Grouping::Type {
        match selection.graphs() {
            Ok(graphs) => return types(page, &graphs, rows),
            Err(advice) => page.note(&intro::types_unknown(&advice)),
        }
    }
    use Column::{Optional, Right};
    let (title, name_column, peak) = match by {
        Grouping::Site | Grouping::Type => ("type", Column::Name, "at peak"),
        Grouping::Thread => ("thread", Column::Text, "at peak"),
        Grouping::Package => ("package", Column::Text, "at peak"),
        Grouping::Module => ("module", Column::Path, "at peak"),
        Grouping::Process => ("process", Column::Text, "own peak"),
    };
    let mut table = Table::new(&[Right, Right, Optional, Optional, Right, name_column]);
    let live = format!("live {}", moment(selection));
    let pid = if by == Grouping::Process { "pid" } else { "" };
    table.titles(&[peak, &live, "allocations", "allocated", pid, title]);
    let groups = named(selection, by);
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
    Ok(())
}

/// A histogram with retained sizes.
fn types(page: &mut Page, graphs: &Graphs, rows: usize) -> Result<()> {
    intro::write(page, graphs);
    intro::larger_graph(graphs).iter().for_each(|hint| page.note(hint));
    let (profile, classes) = (graphs.selection.profile, graphs.classes()?);
    let mut table = Table::new(&[Right, Right, Right, Name, Notes]);
    table.titles(&["retained", "own", "blocks", "type"]);
    for total in classes.iter().take(rows) {
        let (name, note) = match total.class {
            Class::Type(_) => (total.name.clone(), String::new()),
            Class::Site(site) if profile.trace.inspection.is_some() => {
                (total.name.clone(), format!("untyped; #{}", site.number()))
            }
            Class::Site(site) => {
                let call = profile.naming_call(site);
                let note = format!("untyped; site #{} {}", site.number(), place(profile, call));
                (call.function.to_string(), note)
            }
        };
        table.row([
            Cell(units::bytes(total.retained_bytes), Tone::Strong),
            units::bytes(total.live.bytes).into(),
            units::count(total.live.count).into(),
            Cell(name, Tone::Strong),
            Cell(note, Tone::Faint),
        ]);
    }
    table.rest(classes.len(), rows, "type");
    table.remark("retained: the blocks' own bytes, and all that is reached only through them");
    page.gap();
    table.write(page);
    Ok(())
}
