//! The split of resident memory at the chosen moment, summed over the chosen processes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::{Moment, Selection, SiteId};
use crate::trace::{OriginId, Resident, ResidentParts, Snapshot, Time};

pub struct ResidentSplit<'p> {
    /// `None` at the end.
    pub snapshot: Option<&'p Snapshot>,
    /// For an end at which not all were measured: when the earliest of the others was.
    pub before_end: Option<Time>,
    /// How many processes were measured.
    pub processes: usize,
    pub has_unknown_blocks: bool,
    pub parts: ResidentParts,
    /// Largest first.
    pub pinned: Vec<(SiteId, u64)>,
    pub untouched: Vec<(SiteId, u64)>,
}

impl<'p> Selection<'p> {
    /// For an end that was not measured, the latest snapshot stands in.
    pub fn resident_split(&self) -> Option<ResidentSplit<'p>> {
        let trace = self.trace;
        match &self.query.at {
            Moment::Snapshot(name) => self.split_at(Some(trace.snapshot(name)?)),
            Moment::End => self.split_at(None).or_else(|| {
                let latest = trace.resident.iter().rfind(|it| self.has_process(it.process))?;
                let is_its = |it: &&Snapshot| Some(it.time) == latest.snapshot;
                self.split_at(Some(trace.snapshots.iter().rfind(is_its)?))
            }),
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
        let earliest = latest.values().filter_map(|it| it.snapshot).min();
        Some(ResidentSplit {
            snapshot,
            before_end: earliest.filter(|_| time.is_none()),
            processes: latest.len(),
            has_unknown_blocks: latest.values().any(|it| it.has_unknown_blocks),
            parts: latest.values().map(|it| it.parts).reduce(ResidentParts::plus)?,
            pinned: self.bytes_by_site(latest.values().flat_map(|it| &it.pinned)),
            untouched: self.bytes_by_site(latest.values().flat_map(|it| &it.untouched)),
        })
    }

    fn bytes_by_site<'a>(
        &self,
        origins: impl Iterator<Item = &'a (OriginId, u64)>,
    ) -> Vec<(SiteId, u64)> {
        let mut sums = BTreeMap::<SiteId, u64>::new();
        for &(origin, bytes) in origins.filter(|it| self.has_origin(it.0)) {
            let sum = sums.entry(self.profile.site_of(origin)).or_default();
            *sum = sum.saturating_add(bytes);
        }
        let mut sites: Vec<_> = sums.into_iter().collect();
        sites.sort_by_key(|&(_, bytes)| Reverse(bytes));
        sites
    }
}
