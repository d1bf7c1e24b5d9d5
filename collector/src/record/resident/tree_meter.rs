//! Decides when the whole tree of processes is measured, and turns its readings into records.
//!
//! Processes that share pages can be added up only at one moment. So beside snapshots and the end of
//! the recording, the tree is read now and then, and written whenever it uses more than before.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::copies::{Heir, copies, filled_pages};
use super::reader::Reader;
use super::split::{largest, split};
use super::tree::{Known, MemberReading, TreeReading, TreeRequest};
use crate::aging::Heap;
use crate::process::PageRuns;
use crate::process::tree::Relative;
use crate::record::image::Image;
use crate::record::state::RecordingState;
use crate::trace::{Member, ProcessId, Record, Time, TreeResident};

/// A tree that uses less is not written unasked. From there it must grow by one part in `GROWTH`.
const LEAST_PSS: u64 = 16 << 20;
const GROWTH: u64 = 50;
/// The rest between two readings is this part of the recording's age, within these limits.
const AGE_PER_REST: u64 = 10;
const SHORTEST_REST: Time = Time::from_millis(100);
const LONGEST_REST: Time = Time::from_millis(30_000);
/// The readings take one part in so many of the time, at most.
const REST_PER_COST: u32 = 50;

pub struct TreeMeter {
    descendants: bool,
    /// What nobody waits for, each with the time of its snapshot if it has one.
    pending: Vec<(Arc<TreeRequest>, Option<Time>)>,
    due: Time,
    highest_pss: u64,
}

impl TreeMeter {
    pub fn new(descendants: bool) -> Self {
        Self { descendants, pending: Vec::new(), due: SHORTEST_REST, highest_pss: 0 }
    }

    pub fn submit(
        &self,
        images: &[Image],
        least_pss: Option<u64>,
        reader: &Reader,
        state: &RecordingState,
    ) -> Arc<TreeRequest> {
        let known = images.iter().filter(|it| it.is_running()).map(|image| Known {
            pid: image.watch.pid,
            library: image.library(),
            is_split: image.tracker.is_some(),
        });
        let (known, descendants) = (known.collect(), self.descendants);
        let request = TreeRequest { known, descendants, least_pss, reading: OnceLock::new() };
        reader.submit(request, &state.interner.sink)
    }

    /// For a snapshot that could not wait for the answer, or else if a reading is due.
    pub fn request(
        &mut self,
        snapshot: Option<Time>,
        images: &[Image],
        reader: &Reader,
        state: &RecordingState,
    ) {
        if snapshot.is_some() || self.pending.is_empty() && state.timeline.now() >= self.due {
            let least = LEAST_PSS.max(self.highest_pss + self.highest_pss / GROWTH);
            let request = self.submit(images, snapshot.is_none().then_some(least), reader, state);
            self.pending.push((request, snapshot));
        }
    }

    pub fn has_answers(&self) -> bool {
        self.pending.iter().any(|it| it.0.reading.get().is_some())
    }

    /// Writes the answers that have come. `is_calm` is asked while one that is optional holds up the rings.
    pub fn update(
        &mut self,
        images: &[Image],
        is_calm: impl Fn() -> bool,
        state: &mut RecordingState,
    ) {
        let answered = self.pending.extract_if(.., |it| it.0.reading.get().is_some());
        for (request, snapshot) in Vec::from_iter(answered) {
            let (began, now) = (Instant::now(), state.timeline.now());
            let go_on = || is_calm() || snapshot.is_some();
            self.write(&request, snapshot.or(Some(now)), images, go_on, state);
            let cost = began.elapsed() + request.reading.get().map_or(Duration::ZERO, |it| it.cost);
            let rest = (now.0 / AGE_PER_REST).clamp(SHORTEST_REST.0, LONGEST_REST.0);
            self.due = Time(now.0 + rest.max(Time::from(cost * REST_PER_COST).0));
        }
    }

    pub fn write(
        &mut self,
        request: &TreeRequest,
        time: Option<Time>,
        images: &[Image],
        go_on: impl Fn() -> bool,
        state: &mut RecordingState,
    ) {
        let reading = request.reading.get().filter(|it| !it.members.is_empty());
        if let Some(tree) = reading.and_then(|it| measure(it, time, images, &go_on, state)) {
            // A snapshot may be deleted, so it stands in for no other record.
            if request.least_pss.is_some() {
                self.highest_pss = tree.members.iter().filter_map(|it| it.pss).sum();
            }
            state.interner.write(vec![Record::TreeResident(Box::new(tree))]);
        }
    }
}

fn measure(
    reading: &TreeReading,
    time: Option<Time>,
    images: &[Image],
    go_on: &impl Fn() -> bool,
    state: &RecordingState,
) -> Option<TreeResident> {
    let running = images.iter().filter(|it| it.is_running());
    let heaps: HashMap<u32, &Heap> =
        running.filter_map(|it| Some((it.watch.pid, &it.tracker.as_ref()?.heap))).collect();
    let heap_of = |member: &MemberReading| heaps.get(&member.relative.pid).copied();
    let any_process = heaps.values().map(|it| it.process).min()?;
    let (mut members, mut own_pages) = (Vec::<Member>::new(), Vec::new());
    for member in &reading.members {
        let parents = member.relative.parent.map(|index| members[index].process);
        let process: ProcessId =
            heap_of(member).map(|it| it.process).or(parents).unwrap_or(any_process);
        let areas = member.areas.as_deref();
        let alone = areas.and_then(|it| split(it, &Heap::new(process), &state.timeline, go_on));
        members.push(Member {
            process,
            is_process: heap_of(member).is_some(),
            is_fork: member.relative.is_fork,
            pss: member.pss,
            inherited: 0,
            parts: alone.map(|it| it.parts),
        });
        own_pages.push(match heap_of(member).filter(|_| member.fork_pages.is_some()) {
            Some(heap) => filled_pages(heap, go_on)?,
            None => PageRuns::default(),
        });
    }
    let read_at = state.timebase.now().0.saturating_sub(Time::from(reading.began?.elapsed()).0);
    let start_of =
        |it: &Image| state.timebase.time_of(it.hello.stamp.min(state.timebase.clock.now()));
    let forks = images.iter().filter(|it| it.hello.forked);
    let starts: HashMap<u32, Time> = forks.map(|it| (it.watch.pid, start_of(it))).collect();
    // A fork that is older than the recording has none of its blocks.
    let forked = |fork: &Relative| {
        let by_age = || read_at.checked_sub(Time::from(fork.age).0).map(Time);
        starts.get(&fork.pid).copied().or_else(by_age)
    };
    let mut copied = Vec::new();
    for (ancestor, mut heirs) in heirs_by_ancestor(&reading.members, forked, &own_pages) {
        let Some(heap) = heap_of(&reading.members[ancestor]) else { continue };
        heirs.sort_by_key(|it| it.1.forked);
        let (indexes, heirs): (Vec<usize>, Vec<Heir<'_>>) = heirs.into_iter().unzip();
        let sums = copies(heap, &heirs, &state.timeline, go_on)?;
        for (index, bytes) in indexes.into_iter().zip(sums.inherited) {
            members[index].inherited = members[index].inherited.saturating_add(bytes);
        }
        copied.extend(largest(&sums.copied, heap));
    }
    // One that has ended only connects the others.
    members.retain(|it| it.pss != Some(0));
    (members.len() > 1).then_some(TreeResident { time, members, copied })
}

/// For each member that has been forked, all that descend from it by `fork` alone, with their indexes.
fn heirs_by_ancestor<'a>(
    members: &'a [MemberReading],
    forked: impl Fn(&Relative) -> Option<Time>,
    own_pages: &'a [PageRuns],
) -> HashMap<usize, Vec<(usize, Heir<'a>)>> {
    let mut heirs: HashMap<usize, Vec<_>> = HashMap::new();
    for (index, (member, own)) in members.iter().zip(own_pages).enumerate() {
        let Some(pages) = &member.fork_pages else { continue };
        let mut link = &member.relative;
        while let Some(ancestor) = link.parent.filter(|_| link.is_fork)
            && let Some(forked) = forked(link)
        {
            heirs.entry(ancestor).or_default().push((index, Heir { forked, pages, own }));
            link = &members[ancestor].relative;
        }
    }
    heirs
}
