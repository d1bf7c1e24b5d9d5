//! Reads all processes of the tree at one moment, also those that are not in the trace.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::reader::Job;
use crate::allocators::{Library, OwnedArea, owned_areas};
use crate::process::tree::{Relative, relatives};
use crate::process::{Footprint, ForkPages, procfs};
use crate::system::panics::contain;

/// A process that the recording knows.
pub struct Known {
    pub pid: u32,
    pub library: Library,
    /// It is in the trace, so it is split by itself.
    pub is_split: bool,
}

pub struct TreeRequest {
    pub known: Vec<Known>,
    pub descendants: bool,
    /// For a request that nobody waits for: a tree that uses less is of no interest.
    pub least_pss: Option<u64>,
    pub reading: OnceLock<TreeReading>,
}

#[derive(Default)]
pub struct TreeReading {
    /// Empty for a lone process, or if the request was given up.
    pub members: Vec<MemberReading>,
    /// When the ages of the members held.
    pub began: Option<Instant>,
    pub cost: Duration,
}

pub struct MemberReading {
    pub relative: Relative,
    /// `None` if it is closed to us.
    pub pss: Option<u64>,
    pub fork_pages: Option<ForkPages>,
    /// For one that is not split by itself.
    pub areas: Option<Vec<OwnedArea>>,
}

impl Job for TreeRequest {
    fn is_optional(&self) -> bool {
        self.least_pss.is_some()
    }

    fn run(&self, go_on: &dyn Fn() -> bool) {
        let began = Instant::now();
        let members = contain(|| self.read(go_on)).unwrap_or_default().unwrap_or_default();
        _ = self.reading.set(TreeReading { members, began: Some(began), cost: began.elapsed() });
    }
}

impl TreeRequest {
    fn read(&self, go_on: &dyn Fn() -> bool) -> Option<Vec<MemberReading>> {
        let pids = Vec::from_iter(self.known.iter().map(|it| it.pid));
        let relatives = relatives(&pids, self.descendants, go_on).filter(|it| it.len() > 1)?;
        let footprint = |it: &Relative| go_on().then(|| Footprint::of(it.pid));
        let footprints: Vec<_> = relatives.iter().map(footprint).collect::<Option<_>>()?;
        let pss: u64 = footprints.iter().flatten().map(|it| it.pss).sum();
        (pss >= self.least_pss.unwrap_or(0)).then_some(())?;
        let mut members: Vec<MemberReading> = Vec::new();
        for (relative, footprint) in relatives.into_iter().zip(&footprints) {
            let parent = relative.parent.filter(|_| relative.is_fork);
            let fork_pages = footprint.as_ref().zip(parent).and_then(|(own, parent)| {
                let private: &[Range<u64>] = &own.private;
                ForkPages::read(own.thread, footprints[parent].as_ref()?.thread, private, go_on)
            });
            let areas = self.areas_of(&relative, &members, go_on);
            go_on().then_some(())?;
            let has_ended = || (!procfs::is_running(relative.pid)).then_some(0);
            let pss = footprint.as_ref().map(|it| it.pss).or_else(has_ended);
            members.push(MemberReading { relative, pss, fork_pages, areas });
        }
        Some(members)
    }

    fn areas_of(
        &self,
        relative: &Relative,
        earlier: &[MemberReading],
        go_on: &dyn Fn() -> bool,
    ) -> Option<Vec<OwnedArea>> {
        let known = |it: &Relative| self.known.iter().find(|known| known.pid == it.pid);
        if self.is_optional() || known(relative).is_some_and(|it| it.is_split) {
            return None;
        }
        let original = |it: &&Relative| Some(&earlier[it.parent.filter(|_| it.is_fork)?].relative);
        let library = std::iter::successors(Some(relative), original).find_map(known);
        let none = Library { range: 0..0, mapping_log: 0 };
        owned_areas(relative.pid, library.map_or(&none, |it| &it.library), true, go_on)
    }
}
