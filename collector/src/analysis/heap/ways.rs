//! The ways in which the blocks of a site are held. A shared block counts for each of its ways.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::sharing::COLLECTION;
use crate::analysis::SiteId;
use crate::trace::{Amount, ProcessId};

/// The blocks that a route leads to.
#[derive(Clone, Default)]
pub struct Way {
    pub route: usize,
    /// The route is the head of a list that has the blocks, or those that lead to them, but does not own them.
    pub only_lists: bool,
    pub amount: Amount,
    /// Those to which it is the best path.
    pub own: Amount,
    /// Those that no other way holds, and that dropping it would free.
    pub alone: Amount,
    /// The bytes of its own that other ways lead to as well, by the route from which on all are alike.
    pub(super) joints: BTreeMap<usize, u64>,
    /// Some of the blocks are on a list that does not own them.
    pub is_listed: bool,
    pub processes: BTreeSet<ProcessId>,
}

impl Way {
    pub fn add(&mut self, other: &Self) {
        self.amount += other.amount;
        self.own += other.own;
        self.alone += other.alone;
        other.joints.iter().for_each(|(&id, bytes)| *self.joints.entry(id).or_default() += bytes);
        self.is_listed |= other.is_listed;
        self.processes.extend(&other.processes);
    }

    /// Whether something else points to more than a few of its blocks too.
    pub fn is_shared(&self) -> bool {
        self.is_listed || self.alone.bytes < self.amount.bytes / 20 * 19
    }

    /// Whether other ways lead to nearly all of its blocks. Those may only borrow them, so what
    /// dropping it frees is not known.
    pub fn is_wholly_shared(&self) -> bool {
        self.alone.bytes < self.amount.bytes / 20
    }

    /// The other ways to so few blocks are not looked for, and only their holder says if there are any.
    pub fn is_of_few_blocks(&self) -> bool {
        self.amount.count < COLLECTION.into()
    }

    /// Owners come before lists, and the largest first.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.only_lists, Reverse((self.amount.bytes, self.own.bytes)), self.route)
    }
}

/// By site, route and whether it only lists the blocks.
#[derive(Default)]
pub struct Ways(HashMap<(SiteId, usize, bool), Way>);

impl Ways {
    /// Adds blocks that all of `routes` lead to. The first is the best.
    pub(super) fn count(
        &mut self,
        site: SiteId,
        amount: Amount,
        process: ProcessId,
        routes: &[usize],
        registry: Option<usize>,
        joint: Option<usize>,
    ) {
        let all = routes.iter().map(|&it| (it, false)).chain(registry.map(|it| (it, true)));
        for (index, (route, only_lists)) in all.enumerate() {
            let new = || Way { route, only_lists, ..Way::default() };
            let way = self.0.entry((site, route, only_lists)).or_insert_with(new);
            way.amount += amount;
            way.is_listed |= registry.is_some();
            way.processes.insert(process);
            if index == 0 {
                way.own += amount;
                match joint {
                    _ if routes.len() == 1 => way.alone += amount,
                    Some(joint) => *way.joints.entry(joint).or_default() += amount.bytes,
                    None => {}
                }
            }
        }
    }

    /// Each with its site, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (SiteId, &Way)> {
        self.0.iter().map(|(key, way)| (key.0, way))
    }
}
