//! `report --json`. `docs/reference/json.md` has the keys.

use anyhow::Result;
use serde::Serialize;

use super::json::{Numbers, SCHEMA, Site, object};
use super::{groups, heap, limit, resident, warnings};
use crate::analysis::{Figures, Grouping, Selection};
use crate::trace::{ProcessId, Time};

pub fn json_report<'a>(
    selection: &'a Selection,
    grouping: Grouping,
    resident: bool,
) -> Result<impl Serialize + 'a> {
    let (trace, sample_bytes) = (selection.trace, selection.sample_bytes());
    let coverage = selection.coverage();
    let numbers = |figures: Figures| Numbers::new(&figures, sample_bytes);
    let groups = || {
        let group = |(name, _, sum)| object! { name: name, #[serde(flatten)] sum: numbers(sum) };
        Vec::from_iter(groups::named(selection, grouping).into_iter().map(group))
    };
    let packages = || {
        let package = |((name, own), sum)| {
            object! { name: name, own: own, #[serde(flatten)] sum: numbers(sum) }
        };
        Vec::from_iter(selection.by_package().into_iter().map(package))
    };
    let mut processes = selection.by_process();
    processes.sort_by_key(|&(id, _)| id);
    let process = |(id, figures): (ProcessId, _)| {
        object! {
            pid: trace.processes[id].pid,
            parent_pid: trace.processes[id].parent_pid,
            command: &trace.processes[id].command,
            #[serde(flatten)] numbers: numbers(figures),
        }
    };
    let sites = selection.sites().into_iter().map(|site| Site::new(selection, &site));
    let earlier = selection.earlier().map(|(bytes, _)| Site::earlier(bytes));
    let mut warnings = warnings::sentences(trace, &coverage);
    let is = |kind| grouping == kind;
    let types = is(Grouping::Type).then(|| heap::json::types(selection, &mut warnings));
    let resident = resident.then(|| resident::json(selection, &mut warnings));
    Ok(object! {
        schema: SCHEMA,
        complete: coverage.complete,
        gaps: coverage.names(),
        warnings: warnings,
        #[serde(flatten)] limit: limit::json(selection),
        sample_bytes: sample_bytes,
        time_ms: selection.time.min(trace.last_time()).millis(),
        peak_time_ms: selection.peak_time.map(Time::millis),
        processes: Vec::from_iter(processes.into_iter().map(process)),
        totals: object! {
            #[serde(flatten)] numbers: numbers(selection.total),
            lost_events: coverage.lost_events,
        },
        sites: Vec::from_iter(sites.chain(earlier)),
        #[serde(flatten)] types: types.transpose()?,
        #[serde(flatten)] threads: is(Grouping::Thread).then(|| object! { threads: groups() }),
        #[serde(flatten)] packages: is(Grouping::Package).then(|| object! { packages: packages() }),
        #[serde(flatten)] modules: is(Grouping::Module).then(|| object! { modules: groups() }),
        #[serde(flatten)] resident: resident.map(|split| object! { resident: split }),
    })
}
