//! The rows of the page's table of sites, and which of them get a colour.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::names::Names;
use crate::analysis::{Columns, RankedSite, Selection, Trend};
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
    changes: Sparse<i64>,
    sizes: Sparse<u64>,
    lifetimes: Sparse<u64>,
    holders: Vec<String>,
}

pub(super) struct SiteTable {
    /// In the order of the report.
    pub sites: Vec<Site>,
    /// The rows that have a colour, rising.
    pub series: Vec<usize>,
    rows: Table<OriginId, Option<usize>>,
}

impl SiteTable {
    pub fn new(selection: &Selection, columns: &Columns, names: &mut Names) -> Self {
        let (all, ranked) = (selection.profile.sites(), selection.sites());
        let mut row_of: Table<_, _> = all.all.iter().map(|_| None).collect();
        for (row, site) in ranked.iter().enumerate() {
            row_of[site.id] = Some(row);
        }
        let rows: Table<OriginId, _> = all.of_origin.iter().map(|&site| row_of[site]).collect();
        let histograms = selection.histograms(ranked.len(), |origin| rows[origin]);
        let changes = selection.changes_by_column(columns, ranked.len(), |origin| rows[origin]);
        let held_by = HeldBy::new(selection, None);
        let sites = (ranked.iter().zip(histograms).zip(changes))
            .map(|((site, histograms), changes)| Site {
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
                changes,
                sizes: sparse(&histograms.sizes),
                lifetimes: sparse(&histograms.lifetimes),
                holders: held_by.lines(site.id),
            })
            .collect();
        Self { sites, series: coloured(&ranked), rows }
    }

    pub fn row(&self, origin: OriginId) -> Option<usize> {
        self.rows[origin]
    }

    /// The index into `series` of an origin's site, or one past the last if that has no colour.
    pub fn series_of(&self, origin: OriginId) -> usize {
        let series = self.series.iter().position(|&row| Some(row) == self.rows[origin]);
        series.unwrap_or(self.series.len())
    }
}

fn note(selection: &Selection, site: &RankedSite) -> String {
    let profile = selection.profile;
    [owner(profile, profile.naming_call(site.id)), via(profile, site.id)]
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
