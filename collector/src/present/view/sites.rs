//! The rows of the page's table of sites, and which of them get a colour.

use std::cmp::Reverse;

use serde::Serialize;

use super::names::Names;
use crate::analysis::{Columns, RankedSite, Selection, Trend};
use crate::present::report::heap::held_by::HeldBy;
use crate::trace::{OriginId, Table};

/// As many as `page/theme.css` has.
const COLOURS: usize = 8;
/// A site that never holds this share of the largest one's bytes would not be seen in a chart.
const VISIBLE: u64 = 200;

/// The entries of a list that are not zero, each with its index.
type Sparse<T> = Vec<(usize, T)>;

#[derive(Serialize)]
pub(super) struct Site {
    number: u64,
    calls: Vec<usize>,
    trend: Trend,
    rate: f64,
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
        let changes = changes(selection, columns, ranked.len(), &rows);
        let held_by = HeldBy::new(selection, None);
        let sites = (ranked.iter().zip(histograms).zip(changes))
            .map(|((site, histograms), changes)| Site {
                number: site.id.number(),
                calls: all.all[site.id].calls.iter().map(|&call| names.call(call)).collect(),
                trend: site.over_time.trend,
                rate: site.over_time.bytes_per_second.round(),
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

    /// One past the last for a site without a colour.
    pub fn series_of(&self, origin: OriginId) -> usize {
        let series = self.series.iter().position(|&row| Some(row) == self.rows[origin]);
        series.unwrap_or(self.series.len())
    }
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

/// By how much each row's live bytes change in each column.
fn changes(
    selection: &Selection,
    columns: &Columns,
    count: usize,
    rows: &Table<OriginId, Option<usize>>,
) -> Vec<Sparse<i64>> {
    let mut all: Vec<Sparse<i64>> = vec![Vec::new(); count];
    let end = columns.edges()[columns.count()];
    selection.changes(
        |_| end,
        |time, origin, change| {
            let Some(row) = rows[origin] else { return };
            let (changes, column) = (&mut all[row], columns.of(time));
            let at = changes.binary_search_by_key(&column, |it| it.0).unwrap_or_else(|at| {
                changes.insert(at, (column, 0));
                at
            });
            changes[at].1 = changes[at].1.wrapping_add(change.bytes.cast_signed());
        },
    );
    all.iter_mut().for_each(|changes| changes.retain(|&(_, change)| change != 0));
    all
}

fn sparse(counts: &[u64]) -> Sparse<u64> {
    counts.iter().copied().enumerate().filter(|&(_, count)| count > 0).collect()
}
