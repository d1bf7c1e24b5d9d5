//! The table of processes. `page/parts.js` describes each field.

use itertools::Itertools;
use serde_json::{Value, json};

use super::commands;
use super::subject::Subject;
use super::units::seconds;
use crate::analysis::{Estimate, ProcessNode, ProcessTree};
use crate::present::report::{header, warnings};
use crate::present::terminal::{counted, keep_start, quoted, units};
use crate::trace::{Ending, Trace};

const COMMAND_WIDTH: usize = 400;
/// The most names of the programs that a process ran before its last.
const EARLIER: usize = 3;

pub(super) fn table(subject: Subject, tree: &ProcessTree) -> Value {
    let selection = subject.selection;
    let left_out = tree.left_out.map(|(count, peak)| {
        let (count, peak) = (counted(count, "process"), units::bytes(peak));
        format!("The page leaves out {count} with peaks of up to {peak}.")
    });
    json!({
        "rows": tree.nodes.iter().map(|node| row(selection.trace, node)).collect_vec(),
        "leftOut": left_out,
        "moment": header::moment(selection),
        "options": commands::options_for_any_process(subject),
    })
}

fn row(trace: &Trace, node: &ProcessNode) -> Value {
    let process = &trace.processes[node.last_image()];
    let mut command = process.command.iter().map(|word| quoted(word)).join(" ");
    if process.merged > 0 {
        command = format!("{} of {command}", counted(process.merged, "process"));
    }
    // A copy of the parent that only went on to `exec` is no news.
    let earlier = node.images.iter().rev().skip(1).map(|&id| &trace.processes[id]);
    let earlier = earlier.filter(|it| !it.forked).map(|it| keep_start(it.name(), 40));
    let figure = |it: Estimate| (it.value, !it.is_exact());
    let (fate, is_failure) = fate(node);
    json!({
        "pid": (process.merged == 0).then_some(process.pid),
        "parent": node.parent,
        "name": keep_start(process.name(), 40),
        "command": keep_start(&command, COMMAND_WIDTH),
        "earlier": earlier.take(EARLIER).collect_vec(),
        "start": seconds(node.life.start),
        "end": seconds(node.end.map_or(node.life.end, |(time, _)| time)),
        "fate": fate,
        "failed": is_failure,
        "peak": figure(node.peak),
        "live": figure(node.live),
        "allocations": figure(node.allocations),
    })
}

/// How it ended, and whether that is a failure.
fn fate(node: &ProcessNode) -> (String, bool) {
    match node.end.map(|(_, ending)| ending) {
        _ if node.is_killed_for_memory => ("killed for memory".into(), true),
        Some(Ending::Exited(0)) => ("exited".into(), false),
        Some(Ending::Exited(status)) => (format!("exited with status {status}"), true),
        Some(Ending::Signalled(signal)) => {
            (format!("killed by {}", warnings::signal_name(signal)), true)
        }
        Some(Ending::Exec) => ("ran an untraced program".into(), false),
        Some(Ending::Unknown) => ("ended".into(), false),
        Some(Ending::StillRunning) => ("ran on".into(), false),
        None => ("was still running".into(), false),
    }
}
