//! The split of resident memory at the chosen moment, summed over the chosen processes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::analysis::replay::{pid_count, saturating_sum};
use crate::analysis::{Moment, Selection, SiteId, Together};
use crate::trace::{OriginId, Resident, ResidentParts, Snapshot, Time};

pub struct ResidentSplit<'p> {
    /// `None` at the end.
    pub snapshot: Option<&'p Snapshot>,
    /// For an end at which not all were measured: when the earliest of the others was.
    pub before_end: Option<Time>,
    /// How many processes were measured, and of how many.
    pub processes: usize,
    pub chosen_processes: usize,
    pub has_unknown_blocks: bool,
    pub parts: ResidentParts,
    /// Largest first.
    pub pinned: Vec<(SiteId, u64)>,
    pub untouched: Vec<(SiteId, u64)>,
    pub together: Option<Together<'p>>,
}

impl ResidentSplit<'_> {
    /// Whether the heap at the end is a poor guide to the resident size: they differ by 16 MiB, and
    /// by half of the resident size.
    pub fn is_surprising(&self) -> bool {
        let (parts, total) = (&self.parts, self.parts.total());
        // Many small processes each count the libraries that they share, which is to be expected.
        let shared = if self.processes > 1 { parts.files } else { 0 };
        let unexplained =
            total.saturating_sub(saturating_sum([parts.heap, parts.profiler, shared]));
        let untouched = saturating_sum(self.untouched.iter().map(|it| it.1));
        self.snapshot.is_none() && unexplained.max(untouched) >= (total / 2).max(16 << 20)
    }

    /// Whether a part of this size is worth a word in the summary.
    pub fn is_large(&self, bytes: u64) -> bool {
        bytes >= self.parts.total() / 20
    }

    /// The first of the pinning or untouched sites, if it is worth one too.
    pub fn main_site<'s>(&self, sites: &'s [(SiteId, u64)]) -> Option<&'s (SiteId, u64)> {
        sites.first().filter(|it| it.1 >= self.parts.total() / 10)
    }

    /// The size with each shared page counted once. `None` if several processes were never read together.
    pub fn pss(&self) -> Option<u64> {
        let alone = (self.processes == 1).then(|| self.parts.total());
        self.together.as_ref().map(|it| it.pss).or(alone)
    }

    pub fn copied(&self) -> &[(SiteId, u64)] {
        self.together.as_ref().map_or(&[], |it| &it.copied)
    }

    pub fn other_bytes(&self) -> u64 {
        self.parts.files.saturating_add(self.parts.stacks)
    }
}

impl<'p> Selection<'p> {
    /// For an end that was not measured, the latest split stands in, which may be a snapshot's.
    pub fn resident_split(&self) -> Option<ResidentSplit<'p>> {
        let trace = self.trace;
        match &self.query.at {
            Moment::Snapshot(name) => self.split_at(Some(trace.snapshot(name)?)),
            Moment::End => {
                let at_last_snapshot = || {
                    let latest = trace.resident.iter().rfind(|it| self.has_process[it.process])?;
                    let is_its = |it: &&Snapshot| Some(it.time) == latest.snapshot;
                    self.split_at(Some(trace.snapshots.iter().rfind(is_its)?))
                };
                match self.split_at(None) {
                    Some(split) if split.before_end.is_none() => Some(split),
                    earlier => at_last_snapshot().or(earlier),
                }
            }
            Moment::Peak | Moment::Time(_) => None,
        }
    }

    fn split_at(&self, snapshot: Option<&'p Snapshot>) -> Option<ResidentSplit<'p>> {
        let time: Option<Time> = snapshot.map(|it| it.time);
        let snapshots: BTreeSet<Time> = self.trace.snapshots.iter().map(|it| it.time).collect();
        let chosen = self.trace.resident.iter().filter(|it| {
            it.snapshot.filter(|time| snapshots.contains(time)) == time && self.counted[it.process]
        });
        let latest: BTreeMap<_, &Resident> = chosen.map(|it| (it.process, it)).collect();
        let images = self.has_process.entries().filter(|it| *it.1).map(|it| it.0);
        let earliest = latest.values().filter_map(|it| it.snapshot).min();
        // One process may have outgrown them all since they were read together.
        let largest =
            latest.values().map(|it| it.parts.total().saturating_sub(it.parts.files)).max();
        let is_current = |it: &Together| it.highest_at.is_none() || Some(it.pss) >= largest;
        let together = self.together(snapshot).filter(is_current);
        let at_once = together.as_ref().filter(|it| it.highest_at.is_none());
        let members = at_once.map_or(&[][..], |it| &it.members);
        let inherited: BTreeMap<_, _> = members
            .iter()
            .filter(|it| it.is_process)
            .map(|it| (it.process, it.inherited))
            .collect();
        let recorded = latest.values().map(|it| {
            it.parts.with_inherited(inherited.get(&it.process).copied().unwrap_or_default())
        });
        let others = members.iter().filter_map(|it| Some(it.parts?.with_inherited(it.inherited)));
        let parts = recorded.chain(others).collect_vec();
        let all = at_once.map_or_else(|| pid_count(self.trace, images), |it| it.members.len());
        Some(ResidentSplit {
            snapshot,
            before_end: earliest.filter(|_| time.is_none()),
            processes: parts.len(),
            chosen_processes: all.max(parts.len()),
            has_unknown_blocks: parts.len() > latest.len()
                || latest.values().any(|it| it.has_unknown_blocks),
            parts: parts.into_iter().reduce(ResidentParts::plus)?,
            pinned: self.bytes_by_site(latest.values().flat_map(|it| &it.pinned)),
            untouched: self.bytes_by_site(latest.values().flat_map(|it| &it.untouched)),
            together,
        })
    }

    pub(super) fn bytes_by_site<'a>(
        &self,
        origins: impl Iterator<Item = &'a (OriginId, u64)>,
    ) -> Vec<(SiteId, u64)> {
        let mut sums = BTreeMap::<SiteId, u64>::new();
        for &(origin, bytes) in origins.filter(|it| self.has_origin[it.0]) {
            let sum = sums.entry(self.profile.site_of(origin)).or_default();
            *sum = sum.saturating_add(bytes);
        }
        sums.into_iter().sorted_by_key(|&(_, bytes)| Reverse(bytes)).collect()
    }
}
