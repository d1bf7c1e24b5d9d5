//! The figures of `top`: the leading sites, each with its curve and its recent change.

use std::cmp::Reverse;

use crate::analysis::{Figures, RankedSite, Selection, SiteId, Trend};
use crate::trace::{Amount, OriginId, Span, Table, Time};

/// More than a terminal has.
const COLUMNS: usize = 256;
/// How many of the leading sites are kept for each order.
const LEADERS: usize = 200;
pub const RECENT: Time = Time::from_millis(10_000);

/// A site's first origin. Unlike its number, it outlasts a helper being split by its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteKey(pub OriginId);

pub struct WatchedSite {
    pub key: SiteKey,
    pub site: RankedSite,
    /// By how much its live bytes changed in the last [`RECENT`].
    pub recent: i64,
    pub curve: Vec<u64>,
}

/// What `top` can sort by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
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

impl Selection<'_> {
    /// Those of the `ranked` sites that lead in some order, and the curve of all sites together.
    pub fn watch(&self, mut ranked: Vec<RankedSite>, span: Span) -> (Vec<WatchedSite>, Vec<u64>) {
        let sites = self.profile.sites();
        let mut recent: Table<SiteId, i64> = sites.all.iter().map(|_| 0).collect();
        let add = |_, origin, change: Amount| {
            let sum = &mut recent[sites.of_origin[origin]];
            *sum = sum.wrapping_add(change.bytes.cast_signed());
        };
        self.changes(Time(span.end.0.saturating_sub(RECENT.0)), span.end, add);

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
        let mut curves = self.highest(span, COLUMNS, rest + 1, group_of);
        let total = curves.remove(rest + 1);
        let rows = leaders.into_iter().zip(curves).map(|(site, curve)| WatchedSite {
            key: SiteKey(keys[site.id]),
            recent: recent[site.id],
            curve: self.with_peak(curve, span, site.figures.peak.bytes),
            site,
        });
        (rows.collect(), self.with_peak(total, span, self.total.peak.bytes))
    }
}
