//! `report --json`. `docs/json.md` has the keys.

use anyhow::Result;
use serde::Serialize;

use super::groups::Named;
use super::heap::json::Types;
use super::json::{Numbers, SCHEMA, Site};
use super::{groups, resident, warnings};
use crate::analysis::{Figures, Grouping, Selection};

#[derive(Serialize)]
pub struct Report<'a> {
    schema: u32,
    complete: bool,
    gaps: Vec<String>,
    warnings: Vec<String>,
    sample_bytes: Option<u64>,
    time_ms: u64,
    peak_time_ms: Option<u64>,
    processes: Vec<Process<'a>>,
    totals: Totals,
    sites: Vec<Site<'a>>,
    #[serde(flatten)]
    types: Option<Types>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threads: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modules: Option<Vec<Group>>,
    /// `Some(None)` if it was asked for, but not measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[allow(clippy::option_option)]
    resident: Option<Option<resident::Json<'a>>>,
}

#[derive(Serialize)]
struct Process<'a> {
    pid: u32,
    parent_pid: u32,
    command: &'a [String],
    #[serde(flatten)]
    numbers: Numbers,
}

#[derive(Serialize)]
struct Totals {
    #[serde(flatten)]
    numbers: Numbers,
    lost_events: u64,
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(flatten)]
    numbers: Numbers,
}

impl<'a> Report<'a> {
    pub fn new(selection: &'a Selection, grouping: Grouping, resident: bool) -> Result<Self> {
        let (trace, sample_bytes) = (selection.trace, selection.sample_bytes());
        let coverage = selection.coverage();
        let numbers = |figures: &Figures| Numbers::new(figures, sample_bytes);
        let groups = |kind: Grouping| {
            let group = |Named { name, figures, .. }| Group { name, numbers: numbers(&figures) };
            (kind == grouping)
                .then(|| groups::named(selection, kind).into_iter().map(group).collect())
        };
        let mut processes = selection.by_process();
        processes.sort_by_key(|group| group.key);
        let processes = processes.iter().map(|group| {
            let process = &trace.processes[group.key];
            Process {
                pid: process.pid,
                parent_pid: process.parent_pid,
                command: &process.command,
                numbers: numbers(&group.figures),
            }
        });
        let mut warnings = warnings::sentences(trace, &coverage);
        let types = (grouping == Grouping::Type).then(|| Types::new(selection, &mut warnings));
        let resident = resident.then(|| resident::Json::new(selection, &mut warnings));
        Ok(Self {
            schema: SCHEMA,
            complete: coverage.complete,
            gaps: coverage.names(),
            warnings,
            sample_bytes,
            time_ms: selection.time.min(trace.last_time()).millis(),
            peak_time_ms: selection.peak_time.map(|time| time.millis()),
            processes: processes.collect(),
            totals: Totals {
                numbers: numbers(&selection.total),
                lost_events: coverage.lost_events,
            },
            sites: (selection.sites().iter().map(|site| Site::new(selection, site)))
                .chain(selection.earlier().map(|(bytes, _)| Site::earlier(bytes)))
                .collect(),
            types: types.transpose()?,
            threads: groups(Grouping::Thread),
            modules: groups(Grouping::Module),
            resident,
        })
    }
}
