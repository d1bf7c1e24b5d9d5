//! Which holders grew between the graphs of two selections.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use super::{NEW, OLD};
use crate::analysis::Selection;
use crate::analysis::heap::{Graphs, Holder, Holders};
use crate::trace::Amount;

pub struct HolderChanges<'s> {
    pub graphs: [Graphs<'s>; 2],
    pub found: [Holders; 2],
    /// Largest growth first.
    pub changes: Vec<HolderChange>,
}

pub struct HolderChange {
    /// `None` stands for all that is leaked.
    pub holder: Option<Holder>,
    pub retained: [Amount; 2],
    /// The side and index of the route that changed most in the same direction.
    pub route: Option<(usize, usize)>,
}

impl<'s> HolderChanges<'s> {
    /// `None` unless both sides have graphs, and different ones.
    pub fn new([old, new]: [&'s Selection<'s>; 2]) -> Result<Option<Self>> {
        let (Ok(old), Ok(new)) = (old.graphs(), new.graphs()) else { return Ok(None) };
        let addresses = |it: &Graphs| Vec::from_iter(it.chosen.iter().map(|&it| &raw const *it));
        if addresses(&old) == addresses(&new) {
            return Ok(None);
        }
        let found = [old.holders(None, false)?, new.holders(None, false)?];
        let mut pairs = BTreeMap::<_, [Vec<&Holder>; 2]>::new();
        for side in [OLD, NEW] {
            for holder in &found[side].holders {
                let names: BTreeSet<_> = holder.name.split(" + ").collect();
                pairs.entry((holder.kind, names, &holder.thread)).or_default()[side].push(holder);
            }
        }
        let mut changes: Vec<_> = pairs.values().map(|it| HolderChange::new(&found, it)).collect();
        let retained = found.each_ref().map(Holders::all_leaked);
        changes.push(HolderChange { holder: None, retained, route: None });
        changes.retain(|change| change.bytes() != 0);
        changes.sort_by_key(|change| Reverse(change.bytes()));
        Ok(Some(Self { graphs: [old, new], found, changes }))
    }

    /// The largest change in either direction first.
    pub fn by_size(&self) -> impl Iterator<Item = &HolderChange> {
        self.changes.iter().sorted_by_key(|change| Reverse(change.bytes().unsigned_abs()))
    }
}

impl HolderChange {
    /// Each side has the holder once for each process.
    fn new(found: &[Holders; 2], pair: &[Vec<&Holder>; 2]) -> Self {
        let retained: [Amount; 2] = pair.each_ref().map(|it| it.iter().map(|it| it.retained).sum());
        let has_grown = retained[NEW].bytes > retained[OLD].bytes;
        let (more, less) = if has_grown { (NEW, OLD) } else { (OLD, NEW) };
        let hasher = &RandomState::new();
        let routes = |side: usize| {
            let (found, ids) = (&found[side], pair[side].iter().flat_map(|it| &it.routes));
            ids.map(move |&id| (id, hasher.hash_one(found.shape(id)), found.routes[id].own))
        };
        let mut before = HashMap::<_, Amount>::new();
        routes(less).for_each(|(_, shape, own)| *before.entry(shape).or_default() += own);
        let rises = routes(more).map(|(id, shape, own)| {
            (own.bytes.saturating_sub(before.get(&shape).map_or(0, |it| it.bytes)), id)
        });
        let holder = pair.iter().flatten().next().map(|&it| it.clone());
        Self { holder, retained, route: rises.max().map(|(_, id)| (more, id)) }
    }

    pub fn blocks(&self) -> i64 {
        (self.retained[NEW] - self.retained[OLD]).count.cast_signed()
    }

    pub fn bytes(&self) -> i64 {
        (self.retained[NEW] - self.retained[OLD]).bytes.cast_signed()
    }
}
