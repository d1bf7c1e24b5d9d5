//! What the main screen shows, taken from the trace at one instant.

use std::cmp::Reverse;
use std::time::Duration;

use crate::analysis::{Figures, Gap, History, Metric, RankedSite, Selection, SiteId, Trend};
use crate::present::report::{header, places, warnings};
use crate::present::terminal::units;
use crate::trace::{OriginId, Span, Table, Time};

/// More than a terminal has.
const COLUMNS: usize = 256;
/// How many of the leading sites are kept for each order.
const LEADERS: usize = 200;
pub(super) const RECENT: Time = Time::from_millis(10_000);

/// A site's first origin. Unlike its number, it outlasts a helper being split by its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SiteKey(pub OriginId);

pub(super) struct Overview {
    pub title: String,
    pub totals: String,
    pub warnings: Vec<String>,
    pub recording: bool,
    /// Until the next one.
    pub pause: Duration,
    pub sample_bytes: Option<u64>,
    pub span: Span,
    pub curve: Vec<u64>,
    pub rows: Vec<Row>,
    /// With those that lead in no order and so have no row.
    pub site_count: usize,
}

pub(super) struct Row {
    pub key: SiteKey,
    pub site: RankedSite,
    /// By how much its live bytes changed in the last [`RECENT`].
    pub recent: i64,
    pub function: String,
    pub place: String,
    pub via: String,
    pub curve: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Growth,
    Recent,
    Live,
    Blocks,
    Peak,
    Allocations,
}

impl Order {
    pub const ALL: [Self; 6] =
        [Self::Growth, Self::Recent, Self::Live, Self::Blocks, Self::Peak, Self::Allocations];

    /// The lowest goes first.
    pub fn rank(self, site: &RankedSite, recent: i64) -> impl Ord + use<> {
        let Figures { live, peak, allocated, .. } = site.figures;
        let figure: i128 = match self {
            Self::Growth if site.over_time.trend != Trend::Growing => -1,
            Self::Growth => site.over_time.bytes_per_second as i128,
            Self::Recent => recent.into(),
            Self::Live => live.bytes.into(),
            Self::Blocks => live.count.into(),
            Self::Peak => peak.bytes.into(),
            Self::Allocations => allocated.count.into(),
        };
        (Reverse((figure, live.bytes, peak.bytes)), site.id)
    }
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
        let (rows, curve) = rows(selection, sites, span);
        Self {
            title,
            totals: totals(selection),
            warnings: gaps.map(sentence).chain(sampled).collect(),
            recording: trace.recording,
            pause: Duration::ZERO,
            sample_bytes: selection.sample_bytes(),
            span,
            curve,
            rows,
            site_count,
        }
    }
}

fn totals(selection: &Selection) -> String {
    let (total, sample) = (&selection.total, selection.sample_bytes());
    let figure = |metric, unit| header::figure(total.estimate(metric, sample), unit);
    let resident = selection.resident_curve(&selection.columns(1)).pop().filter(|&it| it > 0);
    format!(
        "live {} in {} blocks, peak {}, {} allocations{}",
        figure(Metric::LiveBytes, units::bytes),
        figure(Metric::LiveCount, units::count),
        header::figure(total.peak_estimate(sample), units::bytes),
        figure(Metric::Allocations, units::count),
        resident.map(|bytes| format!(", resident {}", units::bytes(bytes))).unwrap_or_default(),
    )
}

/// The rows of the leading sites, and the curve of all sites together.
fn rows(selection: &Selection, mut ranked: Vec<RankedSite>, span: Span) -> (Vec<Row>, Vec<u64>) {
    let (profile, sites) = (selection.profile, selection.profile.sites());
    let mut recent: Table<SiteId, i64> = sites.all.iter().map(|_| 0).collect();
    let since = Time(span.end.0.saturating_sub(RECENT.0));
    selection.changes_since(
        since,
        |_| span.end,
        |_, origin, change| {
            let sum = &mut recent[sites.of_origin[origin]];
            *sum = sum.wrapping_add(change.bytes.cast_signed());
        },
    );

    let mut leaders = Vec::new();
    let mut row_of: Table<SiteId, Option<usize>> = sites.all.iter().map(|_| None).collect();
    for order in Order::ALL {
        ranked.sort_by_cached_key(|site| order.rank(site, recent[site.id]));
        for site in ranked.iter().take(LEADERS) {
            row_of[site.id].get_or_insert_with(|| {
                leaders.push(site.clone());
                leaders.len() - 1
            });
        }
    }
    let mut keys: Table<SiteId, _> = sites.all.iter().map(|_| OriginId(0)).collect();
    sites.of_origin.entries().rev().for_each(|(origin, &site)| keys[site] = origin);

    let rest = leaders.len();
    let group_of = |origin| row_of[sites.of_origin[origin]].or(Some(rest));
    let history = selection.history(&vec![span; rest + 1], COLUMNS, group_of);
    let total = |at| (0..=rest).fold(0u64, |sum, row| sum.saturating_add(history.row(row)[at]));
    // The peak rarely falls on the end of a column.
    let with_peak = |mut curve: Vec<u64>, peak: u64| {
        if let Some(time) = selection.peak_time {
            let cell = &mut curve[History::column(span, COLUMNS, time)];
            *cell = peak.max(*cell);
        }
        curve
    };
    let rows = leaders.into_iter().enumerate().map(|(row, site)| {
        let call = profile.naming_call(site.id);
        Row {
            key: SiteKey(keys[site.id]),
            recent: recent[site.id],
            function: call.function.to_string(),
            place: places::place(profile, call),
            via: places::via(profile, site.id).unwrap_or_default(),
            curve: with_peak(history.row(row).to_vec(), site.figures.peak.bytes),
            site,
        }
    });
    (rows.collect(), with_peak((0..COLUMNS).map(total).collect(), selection.total.peak.bytes))
}
