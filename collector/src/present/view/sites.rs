//! The rows of the page's table of sites, and which of them get a colour.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::names::Names;
use crate::analysis::{Columns, RankedSite, Ranking, Role, Selection, Trend};
use crate::present::report::heap::held_by::HeldBy;
use crate::present::report::places::{owner, via};
use crate::present::terminal::units;
use crate::trace::{OriginId, Table};

/// As many as `page/theme.css` has.
const COLOURS: usize = 8;
/// A site that stays this many times smaller than the largest would not be seen in a chart.
const VISIBLE: u64 = 200;

/// The entries of a list that are not zero, each with its index.
type Sparse<T> = Vec<(usize, T)>;

#[derive(Serialize)]
pub(super) struct Site {
    number: u64,
    calls: Vec<usize>,
    note: String,
    trend: Trend,
    rate: Option<String>,
    growth: u64,
    size: u64,
    changes: Sparse<i64>,
    spikes: Sparse<u64>,
    sizes: Sparse<u64>,
    lifetimes: Sparse<u64>,
    holders: Vec<String>,
}

pub(super) struct SiteTable {
    /// In the order of the report.
    pub sites: Vec<Site>,
    /// The rows that have a colour, rising.
    pub series: Vec<usize>,
    /// The row of the site to look at first, and why it is that one.
    pub lead: Option<(usize, &'static str)>,
    pub left_out: usize,
    rows: Table<OriginId, Option<usize>>,
}

impl SiteTable {
    /// Of at most `limit` sites.
    pub fn new(selection: &Selection, columns: &Columns, limit: usize, names: &mut Names) -> Self {
        let (all, mut ranked) = (selection.profile.sites(), selection.sites());
        let left_out = selection.keep_main_sites(&mut ranked, limit);
        let mut row_of: Table<_, _> = all.all.iter().map(|_| None).collect();
        for (row, site) in ranked.iter().enumerate() {
            row_of[site.id] = Some(row);
        }
        let rows: Table<OriginId, _> = all.of_origin.iter().map(|&site| row_of[site]).collect();
        let histograms = selection.histograms(ranked.len(), |origin| rows[origin]);
        let changes = selection.changes_by_column(columns, ranked.len(), |origin| rows[origin]);
        let spikes = selection.spikes_by_column(columns, ranked.len(), |origin| rows[origin]);
        let held_by = HeldBy::new(selection, None);
        let sites = (ranked.iter().zip(histograms).zip(changes).zip(spikes))
            .map(|(((site, histograms), changes), spikes)| Site {
                number: site.id.number(),
                calls: selection
                    .profile
                    .frames(site.id)
                    .into_iter()
                    .map(|it| names.call(it))
                    .collect(),
                note: note(selection, site),
                trend: site.over_time.trend,
                rate: (site.over_time.trend == Trend::Growing).then(|| {
                    units::rate(site.over_time.bytes_per_second, selection.trace.ending_time().0)
                }),
                growth: site.over_time.bytes_per_second as u64,
                size: site.size(),
                changes,
                spikes,
                sizes: sparse(&histograms.sizes),
                lifetimes: sparse(&histograms.lifetimes),
                holders: held_by.lines(site.id),
            })
            .collect();
        let lead = selection.lead(&ranked).and_then(|(site, ranking)| {
            let reason = match ranking {
                Ranking::Growth => "growing",
                Ranking::Steady => "steady",
                _ => "largest",
            };
            Some((row_of[site.id]?, reason))
        });
        Self { sites, series: coloured(&ranked), lead, left_out, rows }
    }

    /// One past the last for a site that is left out.
    pub fn row(&self, origin: OriginId) -> usize {
        self.rows[origin].unwrap_or(self.sites.len())
    }

    /// The index into `series` of an origin's site, or one past the last if that has no colour.
    pub fn series_of(&self, origin: OriginId) -> usize {
        let series = self.series.iter().position(|&row| Some(row) == self.rows[origin]);
        series.unwrap_or(self.series.len())
    }
}

fn note(selection: &Selection, site: &RankedSite) -> String {
    let profile = selection.profile;
    let named = &profile.sites().all[site.id];
    let stack = profile.calls.stack(named.main_stack).filter(|&id| id != named.call());
    let markers = stack
        .map(|id| &profile.calls[id])
        .filter(|it| it.role == Role::Marker && it.mangled.is_none());
    let markers = Some(markers.map(|call| &call.function).join(" ")).filter(|it| !it.is_empty());
    [markers, owner(profile, profile.naming_call(site.id)), via(profile, site.id)]
        .iter()
        .flatten()
        .join("; ")
}

/// The largest sites, except that the leading growing ones are never crowded out.
fn coloured(ranked: &[RankedSite]) -> Vec<usize> {
    let least = ranked.iter().map(RankedSite::size).max().unwrap_or(0) / VISIBLE;
    let leads = |row: usize| row < COLOURS / 2 && ranked[row].over_time.trend == Trend::Growing;
    let mut rows: Vec<usize> = (0..ranked.len())
        .filter(|&row| ranked[row].size() > least || (row == 0 && leads(row)))
        .collect();
    rows.sort_by_key(|&row| Reverse((leads(row), ranked[row].size())));
    rows.truncate(COLOURS);
    rows.sort_unstable();
    rows
}

fn sparse(counts: &[u64]) -> Sparse<u64> {
    counts.iter().copied().enumerate().filter(|&(_, count)| count > 0).collect()
}
