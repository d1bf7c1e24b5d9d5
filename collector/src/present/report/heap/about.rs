//! Which graphs an answer comes from, and what they can't know.

use hashbrown::HashSet;

use crate::analysis::heap::Graphs;
use crate::analysis::{Gap, Moment};
use crate::present::report::{header, warnings};
use crate::present::terminal::units::{self, counted};
use crate::present::terminal::{Page, Tone};
use crate::trace::{Amount, GraphInfo, GraphReason, ProcessId, Trace};

use super::words::amount;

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
        page.field("note", Tone::Warning, caveat);
    }
    if caveats.len() > SHOWN {
        page.field("note", Tone::Warning, &format!("--json lists {} more", caveats.len() - SHOWN));
    }
}

/// `at exit (2.10s): 5.9 MiB in 3,002 blocks`
pub fn description(graphs: &Graphs) -> String {
    let trace = graphs.selection.trace;
    let live = amount(graphs.live());
    match graphs.chosen[..] {
        [graph] if trace.processes.len() == 1 => format!("{}: {live}", when(&graph.info)),
        [graph] => {
            format!("of {} {}: {live}", process(trace, graph.info.process), when(&graph.info))
        }
        _ => {
            let pids = graphs.chosen.iter().map(|graph| trace.processes[graph.info.process].pid);
            format!(
                "of {}: {live}",
                counted(HashSet::<u32>::from_iter(pids).len() as u64, "process")
            )
        }
    }
}

pub fn when(info: &GraphInfo) -> String {
    let time = units::time(info.time.0);
    match info.reason {
        GraphReason::End => format!("at the end ({time})"),
        GraphReason::Requested | GraphReason::Growth | GraphReason::Period => format!("at {time}"),
    }
}

pub fn process(trace: &Trace, id: ProcessId) -> String {
    format!("{} (pid {})", trace.processes[id].name(), trace.processes[id].pid)
}

pub fn caveats(graphs: &Graphs) -> Vec<String> {
    let spots = graphs.chosen.iter().flat_map(|graph| &graph.info.blind_spots);
    let mut caveats: Vec<_> = spots.map(|spot| spot.text.clone()).collect();
    caveats.sort();
    caveats.dedup();
    let absent = graphs.gaps().into_iter().filter(|gap| matches!(gap, Gap::NoGraph(_)));
    caveats.extend(absent.map(|gap| warnings::sentence(graphs.selection.trace, &gap)));
    caveats.extend(distance(graphs));
    caveats
}

/// Says if the heap was notably different at the moment that was asked for.
fn distance(graphs: &Graphs) -> Option<String> {
    let selection = graphs.selection;
    let at_end = selection.query.at == Moment::End;
    let missing: Amount = graphs.unexamined().iter().map(|&(_, live)| live).sum();
    let live = selection.total.live.bytes.saturating_sub(missing.bytes);
    let is_partial = selection.query.filter.divides_processes()
        || selection.sample_bytes().is_some()
        || selection.trace.start.attached;
    let is_exact =
        at_end && graphs.chosen.iter().all(|graph| graph.info.reason == GraphReason::End);
    (!is_partial && !is_exact && live.abs_diff(graphs.live().bytes) > live / 10).then(|| {
        let moment = header::moment(selection);
        format!("this is the nearest graph; {} was live {moment}", units::bytes(live))
    })
}

/// Where to look if most of the heap was freed before the graph was taken.
pub fn larger_graph(graphs: &Graphs) -> Option<String> {
    let selection = graphs.selection;
    let peak = selection.graphs_at(&Moment::Peak).ok()?.live().bytes;
    (selection.query.at == Moment::End && peak / 2 > graphs.live().bytes)
        .then(|| format!("an earlier graph has {}; see it with --at peak", units::bytes(peak)))
}
