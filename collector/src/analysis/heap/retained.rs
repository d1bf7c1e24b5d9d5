//! What a group of blocks *retains*: the memory that would go if they all went.
//!
//! A block is retained by a group if every path from a root to it passes a member. So each block
//! starts with the groups on one path to it, and loses those that another path avoids. That is the
//! iterative search for dominators, over groups. A leak's path begins at its first block.

use std::collections::VecDeque;
use std::hash::Hash;

use hashbrown::{HashMap, HashSet};

use super::reach::{Reach, Source};
use crate::trace::{NodeId, Table, ids};

ids! {
    SetId;
}

const EMPTY: SetId = SetId(0);
/// The most results of comparing two sets that are remembered.
const REMEMBERED: usize = 1 << 20;

impl Reach {
    /// The sum of `size` over what each group retains, its own blocks included.
    pub(super) fn retained_by<K: Copy + Hash + Eq>(
        &self,
        size: impl Fn(NodeId) -> u64,
        group: impl Fn(NodeId) -> Option<K>,
    ) -> HashMap<K, u64> {
        let mut sets = Sets::default();
        let mut passed: Table<NodeId, SetId> = vec![EMPTY; self.graph.nodes.len()].into();
        let before = |passed: &Table<NodeId, SetId>, from| match from {
            Source::Root(_) => EMPTY,
            Source::Block(node) => passed[node],
        };
        for &node in &self.order {
            let set = self.arrival(node).map_or(EMPTY, |(from, _)| before(&passed, from));
            passed[node] = group(node).map_or(set, |group| sets.with(set, group));
        }
        let mut is_pending: Table<NodeId, bool> = vec![true; passed.len()].into();
        let mut sources = self.sources().chain(self.leaks().flatten().copied().map(Source::Block));
        let mut again = VecDeque::new();
        while let Some(from) = sources.next().or_else(|| again.pop_front().map(Source::Block)) {
            if let Source::Block(node) = from {
                is_pending[node] = false;
            }
            for to in self.retained_from(from) {
                let set = sets.common(passed[to], before(&passed, from), group(to));
                if std::mem::replace(&mut passed[to], set) != set
                    && !std::mem::replace(&mut is_pending[to], true)
                {
                    again.push_back(to);
                }
            }
        }

        let mut sums = HashMap::new();
        let mut by_set: Table<SetId, u64> = vec![0; sets.all.len() + 1].into();
        for (node, &set) in passed.entries() {
            by_set[set] += size(node);
        }
        for (index, &(rest, group, _)) in sets.all.iter().enumerate().rev() {
            let sum = by_set[SetId(index as u32 + 1)];
            by_set[rest] += sum;
            *sums.entry(group).or_default() += sum;
        }
        sums
    }
}

/// Sets of groups. Each is an earlier set and one more group, so paths share their beginnings.
struct Sets<K> {
    /// From the second set on: the earlier set, the added group, and the number of groups.
    all: Vec<(SetId, K, u32)>,
    extended: HashMap<(SetId, K), SetId>,
    compared: HashMap<(SetId, SetId, Option<K>), SetId>,
}

impl<K> Default for Sets<K> {
    fn default() -> Self {
        Self { all: Vec::new(), extended: HashMap::new(), compared: HashMap::new() }
    }
}

impl<K: Copy + Hash + Eq> Sets<K> {
    fn get(&self, set: SetId) -> Option<(SetId, K, u32)> {
        Some(self.all[set.0.checked_sub(1)? as usize])
    }

    /// The last added first.
    fn groups(&self, set: SetId) -> impl Iterator<Item = K> {
        std::iter::successors(self.get(set), |it| self.get(it.0)).map(|it| it.1)
    }

    fn has(&self, set: SetId, group: K) -> bool {
        self.groups(set).any(|it| it == group)
    }

    fn count(&self, set: SetId) -> u32 {
        self.get(set).map_or(0, |it| it.2)
    }

    fn with(&mut self, set: SetId, group: K) -> SetId {
        if self.get(set).is_some_and(|it| it.1 == group) {
            return set;
        }
        match self.extended.get(&(set, group)) {
            Some(&known) => known,
            None if self.has(set, group) => *self.extended.entry((set, group)).or_insert(set),
            None => self.with_new(set, group),
        }
    }

    /// The set must not have the group yet.
    fn with_new(&mut self, set: SetId, group: K) -> SetId {
        let count = self.count(set);
        *self.extended.entry((set, group)).or_insert_with(|| {
            self.all.push((set, group, count + 1));
            SetId(self.all.len() as u32)
        })
    }

    /// The groups of `set` that are in `other`, or are `kept`.
    fn common(&mut self, set: SetId, other: SetId, kept: Option<K>) -> SetId {
        if set == other || self.get(set).is_none_or(|it| (it.0, Some(it.1)) == (other, kept)) {
            return set;
        }
        if let Some(&known) = self.compared.get(&(set, other, kept)) {
            return known;
        }
        // Only what the two have after their shared beginning needs comparing.
        let (mut ends, mut added) = ([set, other], [Vec::new(), Vec::new()]);
        while ends[0] != ends[1] {
            let longer = usize::from(self.count(ends[1]) > self.count(ends[0]));
            let Some((rest, group, _)) = self.get(ends[longer]) else { break };
            ends[longer] = rest;
            added[longer].push(group);
        }
        let [own, others] = added;
        let mut lost = HashSet::<_>::from_iter(own.iter().filter(|&&it| Some(it) != kept));
        if !lost.is_empty() {
            others.iter().for_each(|it| _ = lost.remove(it));
        }
        let both = own.iter().filter(|it| !lost.contains(it));
        let common = both.rfold(ends[0], |set, &it| self.with_new(set, it));
        if self.compared.len() >= REMEMBERED {
            self.compared.clear();
        }
        self.compared.insert((set, other, kept), common);
        common
    }
}
