//! Which sites lead each list of the report, and which few the summary names.
//!
//! All `sites` here are in the order that [`Selection::sites`] gives.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::replay::{length, saturating_sum};
use crate::analysis::{Estimate, Metric, Moment, RankedSite, Selection, Trend, TrendSummary};

/// What a list of sites is ordered by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    Growth,
    Steady,
    Peak,
    Live,
    Busy,
    /// By bytes, where `Busy` goes by blocks.
    Allocated,
    ShortLived,
}

impl Ranking {
    /// It is 0 for the sites that the list leaves out.
    fn weight(self, site: &RankedSite) -> u64 {
        match (self, site.over_time.trend) {
            (Self::Growth, Trend::Growing) | (Self::Steady, Trend::Steady) => site.size(),
            (Self::Growth | Self::Steady, _) => 0,
            (Self::Peak, _) => site.figures.peak.bytes,
            (Self::Live, _) => site.figures.live.bytes,
            (Self::Busy, _) => site.figures.allocated.count,
            (Self::Allocated, _) => site.figures.allocated.bytes,
            (Self::ShortLived, _) => site.figures.brief,
        }
    }

    /// The figure that a site has in the list.
    pub fn estimate(self, site: &RankedSite, sample: Option<u64>) -> Estimate {
        match self {
            Self::Growth | Self::Steady => site.figures.bytes_estimate(site.size(), sample),
            Self::Peak => site.figures.estimate(Metric::PeakBytes, sample),
            Self::Live => site.figures.estimate(Metric::LiveBytes, sample),
            Self::Busy => site.figures.estimate(Metric::Allocations, sample),
            Self::Allocated => site.figures.estimate(Metric::AllocatedBytes, sample),
            Self::ShortLived => site.figures.brief_estimate(sample),
        }
    }

    fn rank(self, sites: &[RankedSite]) -> impl Iterator<Item = &RankedSite> {
        sites.iter().filter(|it| self.weight(it) > 0).sorted_by_key(|it| Reverse(self.weight(it)))
    }

    /// The first `rows` sites and the rest. With `notable`, the first ones end at 1% of the sum,
    /// except that slow growth is always notable.
    pub fn leading(
        self,
        sites: &[RankedSite],
        rows: usize,
        notable: bool,
    ) -> [Vec<&RankedSite>; 2] {
        let mut ranked = self.rank(sites).collect_vec();
        let least = if notable && self != Self::Growth { self.sum(&ranked) / 100 } else { 0 };
        let count = ranked.partition_point(|it| self.weight(it) >= least).max(1);
        let rest = ranked.split_off(count.min(rows).min(ranked.len()));
        [ranked, rest]
    }

    pub fn sum(self, sites: &[&RankedSite]) -> u64 {
        saturating_sum(sites.iter().map(|site| self.weight(site)))
    }
}

/// The sites of the summary.
pub struct Highlights<'s> {
    /// The most telling list first.
    pub lists: [(Ranking, Vec<&'s RankedSite>); 4],
    /// How many growing sites are not listed.
    pub more_growing: usize,
    /// The site to look at first.
    pub main: Option<&'s RankedSite>,
}

impl Selection<'_> {
    /// The steady site that makes all growth a side issue: it came after start-up, and holds a
    /// hundred times as much as any that grows.
    pub fn dominant_steady<'s>(&self, sites: &'s [RankedSite]) -> Option<&'s RankedSite> {
        let growing = sites.first().filter(|site| site.over_time.trend == Trend::Growing)?;
        let started = self.span().start.0.saturating_add(length(self.span()) / 4);
        let dominates = |site: &&RankedSite| {
            let TrendSummary { trend, since, cleaned_up, .. } = site.over_time;
            trend == Trend::Steady
                && since.0 > started
                && !cleaned_up
                && site.size() / 100 >= growing.size()
        };
        sites.iter().filter(dominates).max_by_key(|site| site.size())
    }

    /// The one site to name where there is room for no other: the largest that grows, unless that is
    /// slight beside the rest of the heap. Then it is the first in the order of the other sites.
    /// It comes with the list that it leads.
    pub fn lead<'s>(&self, sites: &'s [RankedSite]) -> Option<(&'s RankedSite, Ranking)> {
        let heap = self.total.peak.bytes.max(self.total.live.bytes);
        let matters =
            |it: &&RankedSite| it.over_time.trend == Trend::Growing && it.size() >= heap / 100;
        let largest = || sites.iter().min_by_key(|site| self.rank(&site.figures));
        let by_size = if self.query.at == Moment::End { Ranking::Peak } else { Ranking::Live };
        (self.dominant_steady(sites).map(|it| (it, Ranking::Steady)))
            .or(sites.first().filter(matters).map(|it| (it, Ranking::Growth)))
            .or_else(|| largest().map(|it| (it, by_size)))
    }

    pub fn highlights<'s>(&self, sites: &'s [RankedSite]) -> Highlights<'s> {
        use Ranking::{Busy, Growth, Peak, Steady};
        const MAIN_ROWS: usize = 4;
        const OTHER_ROWS: usize = 2;
        let peak = self.total.peak.bytes;
        let list = |ranking: Ranking, rows: usize, least: u64| {
            let is_notable = |site: &&RankedSite| match ranking {
                _ if ranking.weight(site) < least => false,
                // Slow growth matters, unless the program also cleans it up.
                Growth => !site.over_time.cleaned_up || site.size() >= peak / 100,
                Peak => site.over_time.trend == Trend::Transient,
                _ => true,
            };
            (ranking, ranking.rank(sites).filter(is_notable).take(rows).collect_vec())
        };
        let dominant = self.dominant_steady(sites);
        let rows = if dominant.is_some() { [1, MAIN_ROWS] } else { [MAIN_ROWS, OTHER_ROWS] };
        let busy = list(Busy, OTHER_ROWS, self.total.allocated.count / 5);
        let mut lists = [
            list(Growth, rows[0], sites.first().map_or(0, |site| Growth.weight(site)) / 100),
            list(Steady, rows[1], dominant.map_or(u64::MAX, RankedSite::size).min(peak / 50)),
            list(Peak, OTHER_ROWS, peak / 20),
            if busy.1.is_empty() { list(Busy, 1, 0) } else { busy },
        ];
        let more_growing = list(Growth, usize::MAX, 0).1.len() - lists[0].1.len();
        let largest = lists.iter().flat_map(|it| &it.1).min_by_key(|site| Reverse(site.size()));
        let first = lists.iter().flat_map(|it| &it.1).next();
        let growing = first.filter(|site| site.over_time.trend == Trend::Growing);
        let main = dominant.or(growing.or(largest).copied());
        if dominant.is_some() {
            lists.swap(0, 1);
        }
        Highlights { lists, more_growing, main }
    }
}
