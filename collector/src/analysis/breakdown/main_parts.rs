//! The stacks and sites that are worth keeping where there is no room for all: those with the
//! largest share of any figure.

use hashbrown::HashSet;
use itertools::Itertools;

use crate::analysis::{Figures, Metric, RankedSite, Selection, SiteId};
use crate::trace::{StackId, Table};

impl Selection<'_> {
    /// Marks at most `limit` of the chosen stacks. Also gives how many others there are.
    pub fn main_stacks(&self, limit: usize) -> (Table<StackId, bool>, usize) {
        let mut marked: Table<StackId, bool> = self.trace.frames.iter().map(|_| false).collect();
        let all = self.stacks();
        let shares = all.iter().map(|(id, figures)| (self.largest_share(figures), *id));
        shares.k_largest(limit.min(all.len())).for_each(|(_, id)| marked[id] = true);
        (marked, all.len().saturating_sub(limit))
    }

    /// Keeps at most `limit` of the `sites`, in their order. Returns how many others there were.
    pub fn keep_main_sites(&self, sites: &mut Vec<RankedSite>, limit: usize) -> usize {
        let (count, peak) = (sites.len(), self.total.peak.bytes);
        let weight = |it: &RankedSite| self.largest_share(&it.figures).max(share(it.size(), peak));
        let main = sites.iter().map(|it| (weight(it), it.id)).k_largest(limit.min(count));
        let main: HashSet<SiteId> = main.map(|it| it.1).collect();
        sites.retain(|site| main.contains(&site.id));
        count - sites.len()
    }

    fn largest_share(&self, figures: &Figures) -> u128 {
        Metric::ALL.iter().map(|&it| share(figures.get(it), self.total.get(it))).max().unwrap_or(0)
    }
}

/// As a fixed-point number, which can be ordered.
pub fn share(part: u64, whole: u64) -> u128 {
    (u128::from(part) << 64) / u128::from(whole.max(1))
}
