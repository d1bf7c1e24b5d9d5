//! Which graphs an answer comes from, and what they can't know.

use crate::analysis::Gap;
use crate::analysis::heap::Graphs;
use crate::present::report::numbers::amount;
use crate::present::report::places::process;
use crate::present::report::{header, warnings};
use crate::present::terminal::{Page, Tone, counted, units};
use crate::trace::{GraphInfo, GraphReason};

/// A page shows no more than this many, so that the answer stays on the first screen.
const SHOWN: usize = 4;

/// Opens the page of a command that only reads graphs.
pub fn header(page: &mut Page, graphs: &Graphs) {
    let selection = graphs.selection;
    header::title(page, selection);
    write(page, graphs);
    warnings::write(page, selection.trace, &selection.coverage());
}

pub fn write(page: &mut Page, graphs: &Graphs) {
    page.field("graph", Tone::Faint, &description(graphs));
    let caveats = caveats(graphs);
    for caveat in caveats.iter().take(SHOWN) {
        page.note(caveat);
    }
    if caveats.len() > SHOWN {
        page.note(&format!("--json lists {} more", caveats.len() - SHOWN));
    }
}

/// `at exit (2.10s): 5.9 MiB in 3,002 blocks`
pub fn description(graphs: &Graphs) -> String {
    let trace = graphs.selection.trace;
    let live = amount(graphs.live());
    match graphs.chosen[..] {
        [_] if trace.inspection.is_some() => format!("of {live}"),
        [graph] if trace.processes.len() == 1 => format!("{}: {live}", when(&graph.info)),
        [graph] => {
            format!("of {} {}: {live}", process(trace, graph.info.process), when(&graph.info))
        }
        _ => format!("of {}: {live}", counted(graphs.pid_count() as u64, "process")),
    }
}

fn when(info: &GraphInfo) -> String {
    let time = units::time(info.time.0);
    match info.reason {
        GraphReason::End => format!("at the end ({time})"),
        GraphReason::Requested | GraphReason::Growth | GraphReason::Period => format!("at {time}"),
    }
}

pub fn caveats(graphs: &Graphs) -> Vec<String> {
    let (selection, mut caveats) = (graphs.selection, Vec::from_iter(graphs.blind_spots(false)));
    // Those that make an inspection incomplete are among its warnings.
    caveats.retain(|text| !selection.inspection_gaps().any(|it| it == text));
    let absent = graphs.unexamined().map(Gap::NoGraph);
    caveats.extend(absent.map(|gap| warnings::sentence(selection.trace, &gap)));
    caveats.extend(graphs.differing_live_bytes().map(units::bytes).map(|live| {
        format!("this is the nearest graph; {live} was live {}", header::moment(selection))
    }));
    caveats
}

/// Where to look if most of the heap was freed before the graph was taken.
pub fn larger_graph(graphs: &Graphs) -> Option<String> {
    let bytes = units::bytes(graphs.larger_earlier_bytes()?);
    Some(format!("an earlier graph has {bytes}; see it with --at peak"))
}

pub fn types_unknown(advice: &anyhow::Error) -> String {
    format!("types and retained sizes are unknown, as {advice}")
}
