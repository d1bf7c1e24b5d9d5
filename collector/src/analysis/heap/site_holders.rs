//! The main ways in which each site's blocks are held, summed over processes.

use anyhow::Result;
use hashbrown::HashMap;

use super::{Graphs, Holder, Holders, Way};
use crate::analysis::{Moment, Selection, SiteId};
use crate::trace::{Amount, Hides, Location, ProcessId, Pseudo, Time};

/// The most ways of being held that are given for a site.
const MOST_SHARES: usize = 4;
/// Less than one part in so many of a site's bytes is left out.
const NEGLIGIBLE: u64 = 20;

pub struct SiteHolders {
    /// From the graphs that are nearest to the chosen moment.
    pub nearest: HoldersBySite,
    /// From the largest graphs, as what a program frees on its way out is in no graph of its end.
    near_peak: Option<HoldersBySite>,
    /// The site of the blocks that are older than the recording.
    pub older_site: Option<SiteId>,
    /// The number of processes and their mean leaked bytes, if they never had the sum at once.
    pub mean_leak: Option<(u64, u64)>,
    /// How to get the types that the graphs lack.
    pub advice: Option<String>,
}

pub struct HoldersBySite {
    pub found: Holders,
    pub is_near_peak: bool,
    /// Owners before lists, and the largest first.
    shares: HashMap<SiteId, Vec<Share>>,
    /// The times of the graphs that are not of the chosen moment.
    other_times: HashMap<ProcessId, Time>,
}

/// A site's blocks that are held in one way, in any number of processes.
pub struct Share {
    pub hold: Hold,
    /// Its route is the largest of those that read alike, and means nothing for blocks without a holder.
    pub way: Way,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Route,
    Leaked,
    Unknown,
}

impl Selection<'_> {
    /// `None` if there is no graph. With a site, it knows of that one only.
    pub fn site_holders(&self, site: Option<SiteId>) -> Result<Option<SiteHolders>> {
        let Ok(graphs) = self.graphs() else { return Ok(None) };
        let nearest = HoldersBySite::new(&graphs, site, false)?;
        let largest = self.graphs_at(&Moment::Peak)?;
        let has_shrunk =
            self.query.at == Moment::End && largest.live().bytes / 10 * 9 > graphs.live().bytes;
        let near_peak = has_shrunk.then(|| HoldersBySite::new(&largest, site, true)).transpose()?;
        let older_site = self.older_site();
        let (leaked, count) = (nearest.found.all_leaked().bytes, graphs.chosen.len() as u64);
        let in_turn = leaked > self.total.peak.bytes && count > 1 && older_site.is_none();
        let mean_leak = in_turn.then(|| (count, leaked / count));
        let main = graphs.chosen.iter().chain(&largest.chosen).max_by_key(|it| it.info.live.bytes);
        let mut spots = main.into_iter().flat_map(|graph| &graph.info.blind_spots);
        let advice = spots.find(|it| it.hides == Hides::Types).map(|it| it.text.clone());
        Ok(Some(SiteHolders { advice, nearest, near_peak, older_site, mean_leak }))
    }

    /// A forked child has older blocks too, but they are its parent's.
    fn older_site(&self) -> Option<SiteId> {
        let (profile, older) = (self.profile, Location::Pseudo(Pseudo::AllocatedBeforeCollection));
        let mut ids = profile.sites().all.entries().map(|(id, _)| id);
        let found = ids.find(|&id| self.trace.locations[profile.naming_call(id).location] == older);
        found.filter(|_| self.trace.start.attached)
    }
}

impl SiteHolders {
    /// The holders that are several async tasks and have a part of the heap, largest first. They are
    /// those near the peak if the nearest graphs have none.
    pub fn tasks(&self) -> Option<(&HoldersBySite, Vec<&Holder>)> {
        [&self.nearest].into_iter().chain(&self.near_peak).find_map(|graphs| {
            let (least, mut found) =
                (graphs.found.total().bytes / NEGLIGIBLE, graphs.found.largest());
            found.retain(|it| it.tasks > 1 && it.retained.bytes >= least);
            (!found.is_empty()).then_some((graphs, found))
        })
    }

    /// The nearest graphs, and then the largest ones if they have far more of the site.
    pub fn of(&self, site: SiteId) -> impl Iterator<Item = &HoldersBySite> {
        let left = self.nearest.total(site).bytes;
        let near_peak =
            self.near_peak.as_ref().filter(|it| it.total(site).bytes / NEGLIGIBLE > left);
        [&self.nearest].into_iter().chain(near_peak)
    }
}

impl HoldersBySite {
    fn new(graphs: &Graphs, site: Option<SiteId>, is_near_peak: bool) -> Result<Self> {
        let found = graphs.holders(site, false)?;
        let other_times: HashMap<ProcessId, Time> = (graphs.chosen.iter())
            .filter(|graph| !graphs.selection.is_at_moment(&graph.info))
            .map(|graph| (graph.info.process, graph.info.time))
            .collect();
        // Paths that differ only in their lengths, or in the classes of their blocks, read as one.
        let (mut by_site, mut positions) = (HashMap::<_, Vec<Share>>::new(), HashMap::new());
        for (site, way) in found.ranked_ways() {
            let shares = by_site.entry(site).or_default();
            let route = if way.is_shared() { way.route } else { found.own_field(way.route) };
            let key = (site, found.shape(route), found.routes[route].namesake, way.only_lists);
            let position = *positions.entry(key).or_insert(shares.len());
            match shares.get_mut(position) {
                Some(share) => share.way.add(&way),
                None => shares.push(Share { hold: Hold::Route, way: Way { route, ..way } }),
            }
        }
        drop(positions);
        for (hold, sums) in [(Hold::Leaked, &found.leaked), (Hold::Unknown, &found.unreached)] {
            for (&site, &amount) in sums {
                let way = Way { amount, own: amount, alone: amount, ..Way::default() };
                by_site.entry(site).or_default().push(Share { hold, way });
            }
        }
        for shares in by_site.values_mut() {
            // Ways that read as one may lead to the same blocks.
            let all: Amount = shares.iter().map(|it| it.way.own).sum();
            shares
                .iter_mut()
                .filter(|it| it.way.amount.bytes > all.bytes)
                .for_each(|it| it.way.amount = all);
            shares.sort_by_key(|it| it.way.rank());
        }
        Ok(Self { found, is_near_peak, shares: by_site, other_times })
    }

    pub fn total(&self, site: SiteId) -> Amount {
        self.shares.get(&site).into_iter().flatten().map(|it| it.way.own).sum()
    }

    /// Owners before lists, and the largest first.
    pub fn main_shares(&self, site: SiteId) -> impl Iterator<Item = &Share> {
        let least = self.total(site).bytes / NEGLIGIBLE;
        let shares = self.shares.get(&site).into_iter().flatten().enumerate();
        let large = shares.filter(move |(index, it)| *index == 0 || it.way.amount.bytes >= least);
        large.map(|it| it.1).take(MOST_SHARES)
    }

    /// The time of one of a way's graphs, if that is not the chosen moment.
    pub fn other_time(&self, way: &Way) -> Option<Time> {
        way.processes.iter().find_map(|it| self.other_times.get(it)).copied()
    }
}
