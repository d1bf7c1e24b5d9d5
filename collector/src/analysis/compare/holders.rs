//! Which holders grew between the graphs of two selections.
//!
//! A holder is often one struct with a field for each collection, so each *branch* is compared by
//! itself. A path's branch ends at its first collection; all before that are single blocks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::{NEW, OLD};
use crate::analysis::Selection;
use crate::analysis::heap::{Graphs, Holder, HolderKey, Holders};
use crate::trace::Amount;

/// A branch with less than one part in so many of its holder's changes is not listed by itself.
const NEGLIGIBLE: u64 = 50;

pub struct HolderChanges<'s> {
    pub graphs: [Graphs<'s>; 2],
    pub found: [Holders; 2],
    /// Largest growth first.
    pub changes: Vec<HolderChange>,
}

pub struct HolderChange {
    /// `None` stands for all that is leaked.
    pub holder: Option<Holder>,
    pub whole: HeldChange,
    /// Largest growth first. It is empty unless several have changed.
    pub branches: Vec<HeldChange>,
}

#[derive(Clone, Copy, Default)]
pub struct HeldChange {
    pub retained: [Amount; 2],
    /// The side and index of the route that changed most in the same direction.
    pub route: Option<(usize, usize)>,
}

impl<'s> HolderChanges<'s> {
    /// `None` unless both sides have graphs, and different ones.
    pub fn new([old, new]: [&'s Selection<'s>; 2]) -> Result<Option<Self>> {
        let (Ok(old), Ok(new)) = (old.graphs(), new.graphs()) else { return Ok(None) };
        if old.is_same(&new) {
            return Ok(None);
        }
        let found = [old.holders(None, false)?, new.holders(None, false)?];
        let changes = holder_changes(found.each_ref());
        Ok(Some(Self { graphs: [old, new], found, changes }))
    }

    /// Each branch, and each holder that has none. The largest change in either direction is first.
    pub fn by_size(&self) -> Vec<(Option<&Holder>, &HeldChange)> {
        let parts =
            self.changes.iter().flat_map(|it| it.parts().map(|part| (it.holder.as_ref(), part)));
        parts.sorted_by_key(|it| Reverse(it.1.bytes().unsigned_abs())).collect()
    }
}

/// Largest growth first.
pub(super) fn holder_changes(found: [&Holders; 2]) -> Vec<HolderChange> {
    let mut pairs = BTreeMap::<HolderKey, [Vec<&Holder>; 2]>::new();
    for side in [OLD, NEW] {
        for holder in found[side].largest() {
            pairs.entry(holder.key()).or_default()[side].push(holder);
        }
    }
    join_renamed_threads(&mut pairs);
    let branches = branches(found);
    let changes = pairs.values().map(|pair| HolderChange::new(found, &branches, pair));
    let mut changes = Vec::from_iter(changes);
    let whole = HeldChange { retained: found.map(Holders::all_leaked), route: None };
    changes.push(HolderChange { holder: None, whole, branches: Vec::new() });
    changes.retain(|change| change.whole.bytes() != 0 || !change.branches.is_empty());
    changes.sort_by_key(|change| Reverse(change.whole.bytes()));
    changes
}

/// Pairs the holders of one name whose threads have a name on one side only. A core has no such names.
fn join_renamed_threads(pairs: &mut BTreeMap<HolderKey, [Vec<&Holder>; 2]>) {
    let lone = pairs.iter().filter(|(key, pair)| key.2.is_some() && pair.iter().any(Vec::is_empty));
    let by_name = lone.map(|it| it.0.clone()).into_group_map_by(|key| (key.0, key.1.clone()));
    for keys in by_name.into_values() {
        if [OLD, NEW].into_iter().all(|side| keys.iter().any(|key| !pairs[key][side].is_empty())) {
            let all = Vec::from_iter(keys.iter().filter_map(|key| pairs.remove(key)));
            let side = |side: usize| all.iter().flat_map(|pair| pair[side].clone()).collect();
            pairs.insert(keys[0].clone(), [OLD, NEW].map(side));
        }
    }
}

/// For each side and route, a hash of the pointers from its root to the end of its branch.
fn branches(found: [&Holders; 2]) -> [Vec<u64>; 2] {
    let (hasher, mut collections) = (RandomState::new(), HashSet::new());
    let places = found.map(|found| {
        let mut places: Vec<u64> = Vec::with_capacity(found.routes.len());
        for route in &found.routes {
            let parent = route.parent.map(|id| places[id]);
            places.push(hasher.hash_one((parent, &route.root, &route.link)));
            if route.total.count > 0 {
                collections.extend(places.last().copied().filter(|_| !route.is_single));
                collections.extend(parent.filter(|_| route.is_array));
            }
        }
        places
    });
    [OLD, NEW].map(|side| {
        let mut branches = places[side].clone();
        for (id, route) in found[side].routes.iter().enumerate() {
            let earlier = route.parent.map(|parent| branches[parent]);
            branches[id] = earlier.filter(|it| collections.contains(it)).unwrap_or(branches[id]);
        }
        branches
    })
}

impl HolderChange {
    /// Its branches, or the whole if it has none.
    pub fn parts(&self) -> impl Iterator<Item = &HeldChange> {
        self.branches.iter().chain(self.branches.is_empty().then_some(&self.whole))
    }

    /// Each side has the holder once for each program.
    fn new(found: [&Holders; 2], branches: &[Vec<u64>; 2], pair: &[Vec<&Holder>; 2]) -> Self {
        let routes = pair.each_ref().map(|it| it.iter().flat_map(|it| it.routes.clone()).collect());
        let whole = HeldChange::new(found, &routes);
        let mut parts = HashMap::<u64, [Vec<usize>; 2]>::new();
        for side in [OLD, NEW] {
            routes[side]
                .iter()
                .for_each(|&id| parts.entry(branches[side][id]).or_default()[side].push(id));
        }
        let mut branches =
            Vec::from_iter(parts.values().map(|routes| HeldChange::new(found, routes)));
        let all: u64 = branches.iter().map(|it| it.bytes().unsigned_abs()).sum();
        branches.retain(|it| it.bytes().unsigned_abs() > all / NEGLIGIBLE);
        branches.sort_by_key(|it| (Reverse(it.bytes()), it.route));
        branches.truncate(if branches.len() > 1 { usize::MAX } else { 0 });
        Self { holder: pair.iter().flatten().next().map(|&it| it.clone()), whole, branches }
    }
}

impl HeldChange {
    fn new(found: [&Holders; 2], routes: &[Vec<usize>; 2]) -> Self {
        let hasher = &RandomState::new();
        let sides = [OLD, NEW].map(|side| {
            let (found, ids) = (found[side], routes[side].iter());
            Vec::from_iter(
                ids.map(|&id| (id, hasher.hash_one(found.shape(id)), found.routes[id].own)),
            )
        });
        let retained: [Amount; 2] = sides.each_ref().map(|it| it.iter().map(|it| it.2).sum());
        let has_grown = retained[NEW].bytes > retained[OLD].bytes;
        let (more, less) = if has_grown { (NEW, OLD) } else { (OLD, NEW) };
        let mut before = HashMap::<_, Amount>::new();
        sides[less].iter().for_each(|&(_, shape, own)| *before.entry(shape).or_default() += own);
        let rises = sides[more].iter().map(|&(id, shape, own)| {
            (own.bytes.saturating_sub(before.get(&shape).map_or(0, |it| it.bytes)), id)
        });
        Self { retained, route: rises.max().map(|(_, id)| (more, id)) }
    }

    pub fn blocks(&self) -> i64 {
        (self.retained[NEW] - self.retained[OLD]).count.cast_signed()
    }

    pub fn bytes(&self) -> i64 {
        (self.retained[NEW] - self.retained[OLD]).bytes.cast_signed()
    }
}
