//! Who holds the memory: holders, and the routes from each to its blocks.
//!
//! A *route* is a set of blocks that are held in the same way, such as all nodes of one list. The
//! routes form trees, and a *path* is the pointers from a root down to one of them.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::owners::Namesake;
use super::ways::{Way, Ways};
use super::{Class, FieldAuthor};
use crate::analysis::{Selection, SiteId};
use crate::trace::{Amount, ProcessId, RootKind};

/// The most routes that a path is written with.
const MAX_ROUTES: usize = 64;
/// Of a run of single blocks that only lead on, the tree of a holder shows so many at the end.
const KEPT_OF_RUN: usize = 3;

/// Every chosen block is under one holder, or else unreachable.
#[derive(Default)]
pub struct Holders {
    /// In no order. Some only lie on the paths of others, and have no blocks.
    pub holders: Vec<Holder>,
    /// Each after its parent.
    pub routes: Vec<Route>,
    /// The unreachable blocks of the graphs that prove leaks, by site.
    pub leaked: HashMap<SiteId, Amount>,
    /// The unreachable blocks of the graphs that may lack pointers.
    pub unreached: HashMap<SiteId, Amount>,
    pub ways: Ways,
}

/// A root, or several that share their blocks, in all workers that have it.
#[derive(Clone, Default)]
pub struct Holder {
    /// Never empty.
    pub processes: Vec<ProcessId>,
    /// The names of several roots are joined by ` + `, with the nearest to most blocks first.
    pub name: String,
    /// `None` for several roots.
    pub kind: Option<RootKind>,
    pub threads: Vec<String>,
    /// How many async tasks it stands for.
    pub tasks: u64,
    pub retained: Amount,
    /// Its routes that have chosen blocks of their own, largest first.
    pub routes: Vec<usize>,
    /// The routes at which its blocks begin, largest first.
    pub firsts: Vec<usize>,
}

/// Blocks that are held in the same way.
pub struct Route {
    pub holder: usize,
    /// The route that leads to it. It has another holder if the blocks are shared from here on.
    pub parent: Option<usize>,
    /// The root that it starts from, if it has no parent.
    pub root: Option<String>,
    /// Of the root at which the path to it begins.
    pub namesake: Namesake,
    pub is_of_global: bool,
    /// The first route that the same root leads to by the same pointers, whichever holder it has.
    pub first_alike: usize,
    /// The pointers that lead into it. It may be empty after a root.
    pub entry: String,
    /// The same, without the name of what they start from.
    pub link: String,
    pub author: FieldAuthor,
    /// The most inner pointers of its parent that the paths to it take, or 0 if nearly all take none.
    pub lead: u32,
    pub inner: Option<Inner>,
    /// Paths come back to it from later routes.
    pub nested: bool,
    /// It also has all that lies beyond it.
    pub cut: bool,
    /// Only words that are most likely leftovers lead into it.
    pub doubtful: bool,
    pub class: Class,
    /// A worker has only one block in it.
    pub is_single: bool,
    /// Several pointers lead into it.
    pub is_array: bool,
    pub own: Amount,
    /// Largest first.
    pub sites: Vec<(SiteId, Amount)>,
    /// The later routes of the same holder, largest first.
    pub children: Vec<usize>,
    /// Its own blocks, and those of all its descendants.
    pub total: Amount,
    /// The chosen bytes that are reached only through its blocks. It is 0 unless that was asked for.
    pub retained_bytes: u64,
}

/// The pointers among the blocks of a route.
pub struct Inner {
    pub entry: String,
    pub link: String,
    pub author: FieldAuthor,
    /// The most that a path takes in a row.
    pub repeats: u32,
}

/// A holder's kind, its roots' names in order, and its thread's name without the digits.
pub type HolderKey = (Option<RootKind>, Vec<String>, Option<String>);

impl Holder {
    /// What is the same in equal workers, and at different times.
    pub fn key(&self) -> HolderKey {
        let thread = self.threads.first().map(|it| it.replace(|it: char| it.is_ascii_digit(), ""));
        (self.kind, self.name.split(" + ").map(String::from).sorted().collect(), thread)
    }

    pub fn kind_name(&self) -> &'static str {
        self.kind.map_or("shared", RootKind::name)
    }
}

impl Holders {
    pub fn all_leaked(&self) -> Amount {
        self.leaked.values().copied().sum()
    }

    pub fn all_unreached(&self) -> Amount {
        self.unreached.values().copied().sum()
    }

    pub fn total(&self) -> Amount {
        let held: Amount = self.holders.iter().map(|holder| holder.retained).sum();
        held + self.all_leaked() + self.all_unreached()
    }

    /// Those that have blocks, largest first.
    pub fn largest(&self) -> Vec<&Holder> {
        let holders = self.holders.iter().filter(|holder| holder.retained.count > 0);
        holders.sorted_by_key(|holder| (Reverse(holder.retained.bytes), &holder.name)).collect()
    }

    /// Each with its site, by rank. A way is not divided by which other roots hold its blocks too.
    pub fn ranked_ways(&self) -> Vec<(SiteId, Way)> {
        let parts = self.ways.iter().sorted_unstable_by_key(|(_, way)| way.rank());
        let alike = parts.into_group_map_by(|&(site, way)| {
            (site, self.routes[way.route].first_alike, way.only_lists)
        });
        let all = alike.into_iter().map(|((site, ..), parts)| {
            let mut way = parts[0].1.clone();
            parts[1..].iter().for_each(|it| way.add(it.1));
            // The other roots have ways of their own, so the holder need not name them.
            let has_one_root = |&it: &usize| self.holders[self.routes[it].holder].kind.is_some();
            let alone = parts.iter().map(|it| it.1.route).find(has_one_root);
            way.route = alone.filter(|_| way.is_shared()).unwrap_or(way.route);
            (site, way)
        });
        all.sorted_unstable_by_key(|(site, way)| (way.rank(), *site)).collect()
    }

    /// The hop from which on a shared way is the only one, and the bytes that dropping it would free.
    pub fn joint(&self, way: &Way) -> Option<(&Route, u64)> {
        let joints = self.towards_root(way.route).filter_map(|route| {
            Some((route, way.joints.get(&route.first_alike)? + way.alone.bytes))
        });
        joints.max_by_key(|it| it.1).filter(|it| it.1 >= way.amount.bytes / 2)
    }

    /// Where a tree goes on in place of this route, and how many routes that leaves out.
    pub fn past_run(&self, route: usize) -> (usize, usize) {
        let onward = |&id: &usize| {
            let Route { is_single, total, ref children, .. } = self.routes[id];
            let has_all = |&it: &usize| self.routes[it].total.bytes >= total.bytes / 20 * 19;
            children.first().copied().filter(|it| is_single && has_all(it))
        };
        let run = Vec::from_iter(std::iter::successors(Some(route), onward));
        let skipped = Some(run.len().saturating_sub(KEPT_OF_RUN)).filter(|&it| it > 1).unwrap_or(0);
        (run[skipped], skipped)
    }

    /// The largest routes of some holders. A route is never larger than its parent, so they form trees.
    pub fn largest_routes(&self, holders: &[&Holder], limit: usize) -> HashSet<usize> {
        let all: Amount = holders.iter().map(|holder| holder.retained).sum();
        let mut routes: Vec<_> =
            holders.iter().flat_map(|holder| &holder.firsts).copied().collect();
        let mut next = 0;
        while let Some(&id) = routes.get(next) {
            routes.extend(self.routes[id].children.iter().map(|&child| self.past_run(child).0));
            next += 1;
        }
        routes.retain(|&id| self.routes[id].total.bytes >= all.bytes / 10 / limit.max(1) as u64);
        routes.sort_by_key(|&id| (Reverse(self.routes[id].total.bytes), id));
        routes.into_iter().take(limit).collect()
    }

    /// Whether the route is the first on its path that retains clearly less than it leads to.
    pub fn begins_sharing(&self, route: usize) -> bool {
        let is_shared =
            |id: usize| self.routes[id].retained_bytes < self.routes[id].total.bytes / 20 * 19;
        is_shared(route) && !self.routes[route].parent.is_some_and(is_shared)
    }

    /// Of the sites with a large part in these routes, the one that comes first in the report.
    pub fn main_site(&self, selection: &Selection, routes: &HashSet<usize>) -> Option<SiteId> {
        let sites = routes.iter().filter_map(|&id| self.routes[id].sites.first());
        let least = sites.clone().map(|it| it.1.bytes).max()? / 4;
        let large: HashSet<_> = sites.filter(|it| it.1.bytes >= least).map(|it| it.0).collect();
        selection.sites().iter().map(|site| site.id).find(|site| large.contains(site))
    }

    /// Whether the path to a route has a doubtful pointer.
    pub fn is_doubtful(&self, route: usize) -> bool {
        self.whole_path(route).any(|route| route.doubtful)
    }

    /// What is the same in two paths that differ only in how long their lists are.
    pub fn shape(&self, route: usize) -> Vec<(Option<&str>, &str, bool)> {
        self.towards_root(route).map(|it| (it.root.as_deref(), &*it.entry, it.doubtful)).collect()
    }

    /// The route of the program's own field that has these blocks inside its containers. That is the
    /// route itself, unless only a library's fields lead to it from such a one.
    pub fn own_field(&self, route: usize) -> usize {
        let is_inner = |it: &Route| {
            it.author == FieldAuthor::Library
                && !it.doubtful
                && !it.cut
                && it.inner.as_ref().is_none_or(|it| it.author == FieldAuthor::Library)
        };
        let path = std::iter::successors(Some(route), |&id| self.routes[id].parent);
        let outer = path.take(MAX_ROUTES).find(|&id| !is_inner(&self.routes[id]));
        let is_own = |it: &Route| {
            it.author == FieldAuthor::Program
                && it.parent.is_some()
                && it.holder == self.routes[route].holder
        };
        outer.filter(|&id| is_own(&self.routes[id])).unwrap_or(route)
    }

    /// A route and those that lead to it, up to a limit.
    pub fn towards_root(&self, route: usize) -> impl Iterator<Item = &Route> {
        self.whole_path(route).take(MAX_ROUTES)
    }

    /// The route with which the path to this one begins.
    pub fn first_route(&self, route: usize) -> &Route {
        self.whole_path(route).last().unwrap_or(&self.routes[route])
    }

    fn whole_path(&self, route: usize) -> impl Iterator<Item = &Route> {
        std::iter::successors(Some(route), |&id| self.routes[id].parent).map(|id| &self.routes[id])
    }
}
