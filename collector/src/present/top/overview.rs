//! What the main screen shows, taken from the trace at one instant.

use std::time::Duration;

use crate::analysis::{Gap, Metric, Selection, WatchedSite};
use crate::present::report::{header, limit, numbers, places, warnings};
use crate::present::terminal::units;
use crate::trace::Span;

pub(super) struct Overview {
    pub title: String,
    pub totals: String,
    /// The memory limit, and a line about it.
    pub limit: Option<(u64, String)>,
    pub warnings: Vec<String>,
    pub recording: bool,
    /// The time until the next update.
    pub pause: Duration,
    pub sample_bytes: Option<u64>,
    pub span: Span,
    pub curve: Vec<u64>,
    pub rows: Vec<Row>,
    /// All sites, also those that lead in no order and so have no row.
    pub site_count: usize,
}

pub(super) struct Row {
    pub watched: WatchedSite,
    pub function: String,
    pub place: String,
    pub via: String,
}

impl Overview {
    pub fn new(selection: &Selection) -> Self {
        let trace = selection.trace;
        let mut span = selection.span();
        let mut title = header::what_ran(trace);
        if trace.recording {
            // A program that allocates nothing adds nothing to its trace, but time goes on.
            span.end = span.end.max(trace.now());
            let (name, time) = (trace.program_name(), units::time(span.end.0));
            title = format!("{name} (pid {}), recording for {time}", trace.start.pid);
        }
        let gaps = selection.coverage().gaps.into_iter().filter(|gap| *gap != Gap::StillRecording);
        let sampled = selection
            .sample_bytes()
            .map(|bytes| format!("sampled once per {}; ~ marks estimates", units::bytes(bytes)));
        let sentence = |gap: Gap| {
            let earlier = header::earlier(selection).filter(|_| gap == Gap::Attached);
            earlier.unwrap_or_else(|| warnings::sentence(trace, &gap))
        };
        let sites = selection.sites();
        let site_count = sites.len();
        let (watched, curve) = selection.watch(sites, span);
        let rows = watched.into_iter().map(|watched| {
            let (profile, id) = (selection.profile, watched.site.id);
            let call = profile.naming_call(id);
            let via = places::via(profile, id).or_else(|| places::owner(profile, call));
            let (function, place) = (call.function.to_string(), places::place(profile, call));
            Row { watched, function, place, via: via.unwrap_or_default() }
        });
        Self {
            title,
            totals: totals(selection),
            limit: selection.memory_limit().map(|it| (it.limit, limit::describe(&it))),
            warnings: limit::kills(selection)
                .into_iter()
                .chain(gaps.map(sentence))
                .chain(sampled)
                .collect(),
            recording: trace.recording,
            pause: Duration::ZERO,
            sample_bytes: selection.sample_bytes(),
            span,
            curve,
            rows: rows.collect(),
            site_count,
        }
    }
}

fn totals(selection: &Selection) -> String {
    let of = |metric| numbers::of(selection, &selection.total, metric);
    let resident = selection.resident_curve(&selection.columns(1)).pop().filter(|&it| it > 0);
    format!(
        "live {} in {} blocks, peak {}, {} allocations{}",
        of(Metric::LiveBytes),
        of(Metric::LiveCount),
        of(Metric::PeakBytes),
        of(Metric::Allocations),
        resident.map(|bytes| format!(", resident {}", units::bytes(bytes))).unwrap_or_default(),
    )
}
