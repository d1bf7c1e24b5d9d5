//! The main ways in which each site's blocks are held, summed over processes.

use anyhow::Result;
use hashbrown::HashMap;

use super::{Graphs, Holder, Holders, Route, Way, lacks_types};
use crate::analysis::{Gap, Moment, Selection, SiteId, Trend};
use crate::trace::{Amount, DebugInfo, Hides, Location, ProcessId, Pseudo, Time};

/// The most ways of being held that are given for a site.
const MOST_SHARES: usize = 4;
/// Less than one part in so many of a site's bytes is left out.
const NEGLIGIBLE: u64 = 20;
/// An earlier graph is searched if one of so many of the first sites has lost its holder.
const FIRST_SITES: usize = 3;
/// And if the sites that are gone at the end had one part in so many of the peak.
const TAKEN_DOWN: u64 = 200;

pub struct SiteHolders {
    /// From the graphs that are nearest to the chosen moment.
    pub nearest: HoldersBySite,
    /// From earlier graphs, as what a program frees or forgets on its way out has no holder at its end.
    earlier: Option<HoldersBySite>,
    /// The site of the blocks that are older than the recording.
    pub older_site: Option<SiteId>,
    /// The number of processes and their mean leaked bytes, if they never had the sum at once.
    pub mean_leak: Option<(u64, u64)>,
    /// How to get the types that the graphs lack, unless the note on missing lines says so.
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
        let before_end = self
            .graphs_before_the_end()
            .filter(|it| self.query.at == Moment::End && !has_shrunk && !it.is_same(&graphs));
        let earlier = match before_end.filter(|_| self.has_let_go(&nearest, site)) {
            Some(graphs) => Some(HoldersBySite::new(&graphs, site, false)?),
            None => has_shrunk.then(|| HoldersBySite::new(&largest, site, true)).transpose()?,
        };
        let older_site = self.older_site();
        let (leaked, count) = (nearest.found.all_leaked().bytes, graphs.chosen.len() as u64);
        let in_turn = leaked > self.total.peak.bytes && count > 1 && older_site.is_none();
        let mean_leak = in_turn.then(|| (count, leaked / count));
        let main = graphs.chosen.iter().chain(&largest.chosen).max_by_key(|it| it.info.live.bytes);
        let mut spots = main.into_iter().flat_map(|graph| &graph.info.blind_spots);
        let advice = spots.find(|it| it.hides == Hides::Types).map(|it| it.text.clone());
        let advice = advice.filter(|_| !self.has_note_on_types());
        Ok(Some(SiteHolders { advice, nearest, earlier, older_site, mean_leak }))
    }

    /// Whether the program took down something lasting on its way out, or `site` or one of the
    /// first sites has lost its holder.
    fn has_let_go(&self, nearest: &HoldersBySite, site: Option<SiteId>) -> bool {
        let mut lasting = self.sites();
        lasting.retain(|it| it.over_time.trend != Trend::Transient);
        let gone =
            lasting.iter().filter(|it| it.figures.live.bytes == 0).map(|it| it.over_time.held);
        let chosen = lasting.iter().filter(|it| site.is_none_or(|id| id == it.id));
        gone.sum::<u64>() > self.total.peak.bytes / TAKEN_DOWN
            || chosen
                .take(FIRST_SITES)
                .any(|it| it.over_time.held / NEGLIGIBLE > nearest.held(it.id))
    }

    /// Whether the note on a module's missing lines speaks of its types too.
    fn has_note_on_types(&self) -> bool {
        self.coverage().gaps.iter().any(|gap| {
            matches!(gap, Gap::Names(DebugInfo::Exports | DebugInfo::Functions, ids)
                if ids.iter().any(|&id| lacks_types(self.trace, id)))
        })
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
        let near_peak = self.earlier.iter().filter(|it| it.is_near_peak);
        [&self.nearest].into_iter().chain(near_peak).find_map(|graphs| {
            let (least, mut found) =
                (graphs.found.total().bytes / NEGLIGIBLE, graphs.found.largest());
            found.retain(|it| it.tasks > 1 && it.retained.bytes >= least);
            (!found.is_empty()).then_some((graphs, found))
        })
    }

    /// The earlier graphs if far more of the site has a holder there, or if the global that held it
    /// has been taken down since, and then the nearest ones.
    pub fn of(&self, site: SiteId) -> impl Iterator<Item = &HoldersBySite> {
        let (left, held) = (self.nearest.total(site).bytes, self.nearest.held(site));
        let earlier = self.earlier.iter().filter(move |it| {
            let (all, then) = (it.total(site).bytes, it.held(site));
            // A leak that has gone on all the while has only its latest blocks held.
            let was_held = then >= all / 2 && then >= left / NEGLIGIBLE;
            all / NEGLIGIBLE > left
                || was_held && then / NEGLIGIBLE > held
                || then >= left / 4
                    && it.main_global(site).is_some_and(|it| !self.nearest.has_root(it))
        });
        earlier.chain([&self.nearest])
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

    /// The root of the main path to a site's blocks, if that is a global.
    fn main_global(&self, site: SiteId) -> Option<&Route> {
        let share = self.main_shares(site).next().filter(|it| it.hold == Hold::Route)?;
        let is_most = share.way.amount.bytes >= self.total(site).bytes / 2;
        Some(self.found.first_route(share.way.route)).filter(|it| is_most && it.is_of_global)
    }

    fn has_root(&self, first: &Route) -> bool {
        let variable = |route: &'_ Route| {
            route.root.as_deref()?.split(['.', '+', '[']).next().map(String::from)
        };
        let name = variable(first);
        self.found.routes.iter().any(|it| variable(it) == name)
            || self
                .found
                .holders
                .iter()
                .any(|it| it.name.split(" + ").any(|it| Some(it) == name.as_deref()))
    }

    /// The bytes that have a holder beyond doubt.
    fn held(&self, site: SiteId) -> u64 {
        let shares = self.shares.get(&site).into_iter().flatten();
        let held =
            shares.filter(|it| it.hold == Hold::Route && !self.found.is_doubtful(it.way.route));
        held.map(|it| it.way.own.bytes).sum()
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
