//! The sites of two selections side by side.
//!
//! Calls are paired first. Each trace has found its sites by itself, and one may have split a
//! helper that the other has not; so both are divided again, wherever either was.

use hashbrown::{HashMap, HashSet};

use super::pairing::{self, SharedCall};
use crate::analysis::{CallId, Estimate, Figures, Metric, Selection, SiteId};

/// The indexes of the two sides in every pair.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

pub struct Comparison<'s> {
    pub sides: [&'s Selection<'s>; 2],
    pub totals: [Figures; 2],
    pub sites: Vec<SitePair>,
}

#[derive(Default)]
pub struct SitePair {
    pub figures: [Figures; 2],
    /// The site that holds these blocks in each side's own report.
    pub ids: [Option<SiteId>; 2],
    /// The side that `calls` belong to: the new one, if it has the site.
    pub side: usize,
    /// Innermost first, down to the call that names the site. Never empty.
    pub calls: Vec<CallId>,
    /// The most that one origin of that side has allocated. `calls` are from its stack.
    largest: u64,
}

/// One figure on both sides.
#[derive(Clone, Copy)]
pub struct Change(pub [Estimate; 2]);

impl Change {
    pub fn difference(self) -> i128 {
        i128::from(self.0[NEW].value) - i128::from(self.0[OLD].value)
    }

    /// Half the width of the difference's 95% interval; 0 if both sides are exact.
    pub fn margin(self) -> u64 {
        let [old, new] = self.0.map(|side| side.margin() as f64);
        old.hypot(new).ceil() as u64
    }

    /// Whether it is larger than the error of sampling.
    pub fn is_significant(self) -> bool {
        self.difference().unsigned_abs() > self.margin().into()
    }

    /// Of the old value. `None` if that or the difference is 0.
    pub fn percent(self) -> Option<f64> {
        let (difference, base) = (self.difference(), self.0[OLD].value);
        (difference != 0 && base != 0).then(|| difference as f64 * 100.0 / base as f64)
    }
}

impl<'s> Comparison<'s> {
    pub fn new(old: &'s Selection<'s>, new: &'s Selection<'s>) -> Self {
        let sides = [old, new];
        let shared = pairing::pair(sides.map(|side| side.profile));
        let mut helpers: HashSet<Vec<SharedCall>> = HashSet::new();
        for (selection, shared) in sides.iter().zip(&shared) {
            for site in selection.profile.sites().all.iter() {
                let path: Vec<_> = site.helpers().iter().map(|&call| shared[call]).collect();
                helpers.extend((1..=path.len()).map(|length| path[..length].to_vec()));
            }
        }

        let mut sites: Vec<SitePair> = Vec::new();
        let mut positions: HashMap<Vec<SharedCall>, usize> = HashMap::new();
        let (mut path, mut calls) = (Vec::new(), Vec::new());
        for side in [NEW, OLD] {
            let (trace, profile) = (sides[side].trace, sides[side].profile);
            for (origin, figures) in sides[side].origins() {
                path.clear();
                calls.clear();
                for call in profile.own_calls(trace.origins[origin].stack) {
                    calls.push(call);
                    path.push(shared[side][call]);
                    if !helpers.contains(&path) {
                        break;
                    }
                }
                let position = *positions.entry_ref(&path[..]).or_insert_with(|| {
                    sites.push(SitePair { side, ..SitePair::default() });
                    sites.len() - 1
                });
                let (site, bytes) = (&mut sites[position], figures.allocated.bytes);
                if site.side == side && (site.calls.is_empty() || bytes > site.largest) {
                    site.calls = profile.with_entry(&calls, trace.origins[origin].stack);
                    site.largest = bytes;
                }
                sites[position].figures[side] += figures;
                sites[position].ids[side].get_or_insert(profile.sites().of_origin[origin]);
            }
        }
        Self { sides, totals: sides.map(|side| side.total), sites }
    }

    pub fn change(&self, figures: &[Figures; 2], metric: Metric) -> Change {
        Change([OLD, NEW].map(|at| figures[at].estimate(metric, self.sides[at].sample_bytes())))
    }

    /// The sites where any figure changed: by live bytes, then by peak bytes, then by allocations.
    pub fn all_changed(&self) -> Vec<&SitePair> {
        let size = |site: &SitePair, metric| self.change(&site.figures, metric).difference().abs();
        let has_changed = |site: &&SitePair| Metric::ALL.iter().any(|&it| size(site, it) != 0);
        let mut sites: Vec<_> = self.sites.iter().filter(has_changed).collect();
        let order = [Metric::LiveBytes, Metric::PeakBytes, Metric::Allocations];
        sites.sort_by_cached_key(|site| order.map(|metric| -size(site, metric)));
        sites
    }

    /// The sites where a figure changed, the largest change in either direction first.
    pub fn changed(&self, metric: Metric) -> Vec<(&SitePair, Change)> {
        let changes = self.sites.iter().map(|site| (site, self.change(&site.figures, metric)));
        let mut changes: Vec<_> = changes.filter(|(_, change)| change.difference() != 0).collect();
        changes.sort_by_key(|(_, change)| (-change.difference().abs(), -change.difference()));
        changes
    }
}
