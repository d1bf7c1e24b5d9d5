//! `report --json`, and what the JSON of other commands shares. See `docs/reference/json.md`.

use anyhow::Result;
use serde::Serialize;

use super::groups::{self, Named};
use super::heap::json::Types;
use super::resident;
use super::warnings;
use crate::analysis::{
    Call, Figures, Grouping, Measure, Profile, RankedSite, Selection, SiteId, Trend,
};
use crate::trace::Pseudo;

pub const SCHEMA: u32 = 1;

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
pub struct Site<'a> {
    id: u64,
    trend: Trend,
    growth_bytes_per_second: u64,
    frames: Vec<Frame<'a>>,
    #[serde(flatten)]
    numbers: Numbers,
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(flatten)]
    numbers: Numbers,
}

#[derive(Serialize)]
pub struct Frame<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Numbers {
    #[serde(flatten)]
    values: Five<u64>,
    short_lived_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    intervals: Option<Five<[u64; 2]>>,
}

/// Something about each figure, in the order of [`Measure::ALL`].
#[derive(Serialize)]
pub struct Five<T> {
    allocations: T,
    allocated_bytes: T,
    live_count: T,
    live_bytes: T,
    peak_bytes: T,
}

impl<T> From<[T; 5]> for Five<T> {
    fn from([allocations, allocated_bytes, live_count, live_bytes, peak_bytes]: [T; 5]) -> Self {
        Self { allocations, allocated_bytes, live_count, live_bytes, peak_bytes }
    }
}

impl Numbers {
    pub fn new(figures: &Figures, sample_bytes: Option<u64>) -> Self {
        let estimates = Measure::ALL.map(|measure| figures.measure(measure, sample_bytes));
        Self {
            values: estimates.map(|it| it.value).into(),
            short_lived_count: figures.brief,
            intervals: sample_bytes.map(|_| estimates.map(|it| [it.low, it.high]).into()),
        }
    }
}

impl<'a> Frame<'a> {
    pub fn new(profile: &'a Profile, call: &'a Call) -> Self {
        let module = call.module.map(|id| profile.trace.modules[id].path.as_str());
        Self { function: &call.function, file: call.file, line: call.line, module }
    }

    /// Innermost first, down to the frame that names the site.
    pub fn of_site(profile: &'a Profile, site: SiteId) -> Vec<Self> {
        let calls = &profile.sites().all[site].calls;
        calls.iter().map(|&id| Self::new(profile, &profile.calls[id])).collect()
    }
}

impl<'a> Site<'a> {
    pub fn new(selection: &'a Selection, site: &RankedSite) -> Self {
        Self {
            id: site.id.number(),
            trend: site.over_time.trend,
            growth_bytes_per_second: site.over_time.bytes_per_second.round() as u64,
            frames: Frame::of_site(selection.profile, site.id),
            numbers: Numbers::new(&site.figures, selection.sample_bytes()),
        }
    }

    /// The memory from before an attach. Only its size is known, and it is in no total.
    fn earlier(bytes: u64) -> Self {
        let function = Pseudo::AllocatedBeforeCollection.name();
        let values = [0, 0, 0, bytes, 0].into();
        Self {
            id: 0,
            trend: Trend::Steady,
            growth_bytes_per_second: 0,
            frames: vec![Frame { function, file: None, line: None, module: None }],
            numbers: Numbers { values, short_lived_count: 0, intervals: None },
        }
    }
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
