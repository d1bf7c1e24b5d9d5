//! Decides when resident memory is measured: at snapshots, at an exit, and now and then before it.
//!
//! A measurement is a request to the [`Reader`], and a later pass lays the live blocks over its
//! answer. All events of a process that waits for a measurement are applied before the request. A
//! snapshot from outside is taken only once the answers are there, so its split has its very blocks.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use heaptrace_shared::clock::monotonic_nanos;

use super::reader::{Reader, Reading, Request};
use super::split::split;
use super::tree::TreeRequest;
use super::tree_meter::TreeMeter;
use crate::allocators::taken_with_sbrk;
use crate::process::cgroup::has_memory_limit;
use crate::record::handle::RecorderHandle;
use crate::record::image::Image;
use crate::record::state::RecordingState;
use crate::trace::{Record, Resident, Time};

/// Resident sizes are sampled once per bucket, but all together no more than one in this time.
const SAMPLE_SPACING: Time = Time::from_millis(5);
/// A smaller process is not measured...
const LARGE: u64 = 16 << 20;
/// ...unless it has run for so long that a wait at its exit is as nothing.
const OLD: Time = Time::from_millis(100);
/// If more wait at their exits at once, the others go on unmeasured, so that they never queue.
const MOST_EXITS: usize = 8;
/// About how much resident memory the kernel sums up in a microsecond.
const BYTES_PER_MICRO: u64 = 128 << 10;
/// Periodic measurements take one part in so many of the time.
const REST_PER_COST: u64 = 25;

#[derive(PartialEq)]
pub enum Purpose {
    /// The process waits at its exit, or is stopped there.
    Exit,
    /// The program waits in `heaptrace_snapshot`, for the snapshots of these times.
    OwnSnapshots(Vec<Time>),
    Periodic,
    /// To see where its anonymous memory has grown.
    Growth,
}

/// The requests for the pages of all processes, for a snapshot or the end of the recording.
#[derive(Default)]
pub struct AllPages {
    each: Vec<Arc<Request>>,
    tree: Option<Arc<TreeRequest>>,
}

impl AllPages {
    pub fn are_read(&self) -> bool {
        self.each.iter().all(|request| request.reading.get().is_some())
            && self.tree.iter().all(|request| request.reading.get().is_some())
    }

    pub fn wait(&self) {
        self.each.iter().for_each(|request| _ = request.reading.wait());
        self.tree.iter().for_each(|request| _ = request.reading.wait());
    }
}

pub struct ResidentMeter {
    reader: Reader,
    tree: TreeMeter,
    /// What the reader is yet to answer, oldest first.
    pending: VecDeque<(Arc<Request>, Purpose)>,
    /// The pids that were waiting at their exits as this pass began, so that it has all their events.
    exiting: Vec<u32>,
    sample_due: Time,
    periodic_due: Time,
    /// The kernel may kill the collector before the program.
    is_under_limit: bool,
}

impl ResidentMeter {
    /// With `children`, processes that are not traced count too.
    pub fn start(handle: Arc<RecorderHandle>, children: bool) -> io::Result<Self> {
        let (reader, (pending, exiting)) = (Reader::start(handle)?, Default::default());
        let tree = TreeMeter::new(children);
        Ok(Self {
            reader,
            tree,
            pending,
            exiting,
            sample_due: Time(0),
            periodic_due: Time(0),
            is_under_limit: has_memory_limit(),
        })
    }

    fn submit(&self, image: &Image, is_optional: bool, state: &RecordingState) -> Arc<Request> {
        let request = Request {
            pid: image.watch.pid,
            stamp: image.hello.stamp,
            library: image.library(),
            has_unknown_blocks: has_unknown_blocks(image),
            is_optional,
            made_at: monotonic_nanos(),
            reading: OnceLock::new(),
        };
        self.reader.submit(request, &state.interner.sink)
    }

    pub fn request(&mut self, image: &Image, purpose: Purpose, state: &RecordingState) {
        self.pending.push_back((self.submit(image, purpose == Purpose::Periodic, state), purpose));
    }

    pub fn is_pending(&self, image: &Image, purpose: Purpose) -> bool {
        self.pending.iter().any(|it| is_for(&it.0, image) && it.1 == purpose)
    }

    /// For a snapshot at which a process is stopped. The tree is read only afterwards.
    pub fn request_all(&self, images: &[Image], state: &RecordingState) -> AllPages {
        // Or the report would show the snapshot in place of the end.
        images.iter().for_each(|image| image.memory.header().want_split());
        let running = images.iter().filter(|image| image.is_running() && image.tracker.is_some());
        AllPages { each: running.map(|it| self.submit(it, false, state)).collect(), tree: None }
    }

    pub fn request_with_tree(&self, images: &[Image], state: &RecordingState) -> AllPages {
        let pages = self.request_all(images, state);
        AllPages { tree: Some(self.tree.submit(images, None, &self.reader, state)), ..pages }
    }

    /// Splits the pages that have been read, for the snapshot of this time or else for the end.
    pub fn write(
        &mut self,
        pages: &AllPages,
        time: Option<Time>,
        images: &mut [Image],
        state: &mut RecordingState,
    ) {
        pages.each.iter().for_each(|request| write_split(request, time, images, state));
        match &pages.tree {
            Some(tree) => self.tree.write(tree, time, images, || beat(images), state),
            None => self.tree.request(time, images, &self.reader, state),
        }
    }

    /// Whether a process that is stopped for these pages should wait no longer.
    pub fn are_settled(&self, pages: &AllPages) -> bool {
        pages.each.iter().all(|request| self.reader.is_settled(request))
    }

    /// Call it before a pass sets its cutoff.
    pub fn note_exits(&mut self, images: &[Image]) {
        let waiting = images.iter().filter(|image| image.memory.header().awaits_split());
        self.exiting = waiting.map(|image| image.watch.pid).collect();
    }

    /// Samples all resident sizes if that is due, and tells processes whether to wait at their exit.
    pub fn sample(&mut self, images: &mut [Image], state: &mut RecordingState) {
        let now = state.timebase.cutoff.time;
        if now < self.sample_due {
            return;
        }
        for image in &mut *images {
            self.sample_one(image, state);
            if is_worth_measuring(image, state.timeline.now()) {
                image.memory.header().want_split();
            }
        }
        let soonest = Time(now.0 + SAMPLE_SPACING.0 * images.len() as u64);
        self.sample_due = soonest.max(state.timeline.schedule.bucket_of(now).end);
    }

    fn sample_one(&mut self, image: &mut Image, state: &mut RecordingState) {
        let sizes = image.end.is_none().then(|| image.watch.resident_and_anonymous()).flatten();
        let Some((bytes, anonymous)) = sizes.filter(|it| it.0 > 0) else { return };
        if image.knows_heap(state) && !self.is_pending(image, Purpose::Growth) {
            match image.anonymous.needs_areas(anonymous, image.live()) {
                true => self.request(image, Purpose::Growth, state),
                false => image.anonymous.note(anonymous, None, state.timebase.now()),
            }
        }
        if let Some(id) = image.id().filter(|_| bytes != image.resident) {
            image.resident = bytes;
            state.timeline.open.resident.retain(|&(process, _)| process != id);
            state.timeline.open.resident.push((id, bytes));
        }
    }

    /// Applies the readings that have come, and requests those for which processes wait. If the
    /// reader has stalled, the processes go on unmeasured.
    pub fn update(&mut self, images: &mut [Image], state: &mut RecordingState) {
        while self.pending.front().is_some_and(|it| self.reader.is_settled(&it.0)) {
            self.apply_oldest(images, state);
        }
        if self.tree.has_answers() {
            self.tree.update(images, calm(images), state);
        }
        for image in images {
            let header = image.memory.header();
            let is_exiting = self.exiting.contains(&image.watch.pid) && header.awaits_split();
            if is_exiting && !self.is_pending(image, Purpose::Exit) {
                match self.pending.iter().filter(|it| it.1 == Purpose::Exit).count() {
                    MOST_EXITS.. => header.finish_split(),
                    _ => self.request(image, Purpose::Exit, state),
                }
            }
            // One request for them all, as the first answer releases every thread that waits.
            let times = image.tracker.as_mut().map(|it| std::mem::take(&mut it.awaited));
            if let Some(times) = times.filter(|times| !times.is_empty()) {
                self.request(image, Purpose::OwnSnapshots(times), state);
            }
        }
    }

    /// Measures the process that has waited longest, if any has changed. The kernel locks a process's
    /// mappings meanwhile, so a busy program is spared: its rings must have the `slack` to last.
    pub fn measure_periodically(
        &mut self,
        images: &mut [Image],
        slack: Duration,
        state: &mut RecordingState,
    ) {
        let now = state.timeline.now();
        if now < self.periodic_due || !self.pending.is_empty() {
            return;
        }
        let can_wait = |it: &Image| Duration::from_micros(it.resident / BYTES_PER_MICRO) < slack;
        let due = images.iter_mut().filter(|image| {
            (image.is_running() && image.tracker.is_some())
                && can_wait(image)
                && is_worth_measuring(image, now)
                && image.recent.is_due([image.resident, image.live().bytes], now)
        });
        if let Some(image) = due.min_by_key(|image| image.recent.due) {
            self.sample_one(image, state);
            self.request(image, Purpose::Periodic, state);
        } else if images.iter().all(can_wait) {
            self.tree.request(None, images, &self.reader, state);
        }
    }

    /// Measures all processes for the last time, and waits for that. No ring is drained any more.
    pub fn finish(&mut self, images: &mut [Image], state: &mut RecordingState) {
        // A process is not sampled while a reading of its growth is on the way.
        self.apply_all(images, state);
        images.iter_mut().for_each(|image| self.sample_one(image, state));
        let pages = self.request_with_tree(images, state);
        self.apply_all(images, state);
        pages.wait();
        self.tree.update(images, || beat(images), state);
        self.write(&pages, None, images, state);
    }

    fn apply_all(&mut self, images: &mut [Image], state: &mut RecordingState) {
        while let Some((request, _)) = self.pending.front() {
            request.reading.wait();
            self.apply_oldest(images, state);
        }
    }

    fn apply_oldest(&mut self, images: &mut [Image], state: &mut RecordingState) {
        let Some((request, purpose)) = self.pending.pop_front() else { return };
        let Some(index) = images.iter().position(|image| is_for(&request, image)) else { return };
        let (image, reading) = (&images[index], request.reading.get());
        let (header, now) = (image.memory.header(), state.timeline.now());
        match purpose {
            Purpose::Exit => {
                header.finish_split();
                write_split(&request, None, images, state);
            }
            Purpose::OwnSnapshots(times) => {
                header.want_split();
                header.finish_snapshot();
                times.into_iter().for_each(|time| write_split(&request, Some(time), images, state));
            }
            Purpose::Growth => {
                if let Some(Reading { anonymous: Some(bytes), areas, .. }) = reading {
                    images[index].anonymous.note(*bytes, areas.as_deref(), state.timebase.now());
                }
            }
            Purpose::Periodic => {
                let began = Instant::now();
                let split = measure(image, &request, Some(now), calm(images), state);
                let (sizes, start) = ([image.resident, image.live().bytes], image.process.start);
                images[index].recent.note(split, sizes, start, now);
                if self.is_under_limit && sizes[0] >= LARGE {
                    let grown = images[index].recent.take_if_grown();
                    grown
                        .into_iter()
                        .for_each(|it| state.interner.write(vec![Record::Resident(it)]));
                }
                let cost = began.elapsed() + reading.map_or(Duration::ZERO, |it| it.cost);
                self.periodic_due = Time(now.0 + REST_PER_COST * cost.as_nanos() as u64);
            }
        }
    }
}

fn is_for(request: &Request, image: &Image) -> bool {
    (request.pid, request.stamp) == (image.watch.pid, image.hello.stamp)
}

/// Shows the programs that the collector is at work, and says to go on.
fn beat(images: &[Image]) -> bool {
    images.iter().for_each(Image::heartbeat);
    true
}

/// No ring is read during a split, so one that is optional goes on only until a program calls.
fn calm(images: &[Image]) -> impl Fn() -> bool {
    let wakeups = || images.iter().map(|it| it.memory.header().wakeup.load(Relaxed));
    let before = Vec::from_iter(wakeups());
    let mut headers = images.iter().map(|image| image.memory.header());
    let is_awaited = headers.any(|it| it.awaits_split() || it.asks_for_exit_stop());
    move || beat(images) && !is_awaited && wakeups().eq(before.iter().copied())
}

fn write_split(
    request: &Request,
    snapshot: Option<Time>,
    images: &mut [Image],
    state: &mut RecordingState,
) {
    if let Some(index) = images.iter().position(|image| is_for(request, image))
        && let Some(resident) = measure(&images[index], request, snapshot, || beat(images), state)
    {
        images[index].recent.supersede(snapshot.is_none());
        state.interner.write(vec![Record::Resident(resident)]);
    }
}

fn is_worth_measuring(image: &Image, now: Time) -> bool {
    image.resident >= LARGE || now.0.saturating_sub(image.process.start.0) >= OLD.0
}

fn has_unknown_blocks(image: &Image) -> bool {
    image.hello.attached || image.hello.forked || image.hello.bypassed || image.has_lost_events
}

fn measure(
    image: &Image,
    request: &Request,
    time: Option<Time>,
    go_on: impl Fn() -> bool,
    state: &RecordingState,
) -> Option<Box<Resident>> {
    let areas = request.reading.get()?.areas.as_deref()?;
    let tracker = image.tracker.as_ref().filter(|_| image.is_running())?;
    let has_unknown_blocks = has_unknown_blocks(image);
    let mut resident = split(areas, &tracker.heap, &state.timeline, go_on)?;
    (resident.snapshot, resident.has_unknown_blocks) = (time, has_unknown_blocks);
    if has_unknown_blocks || state.timeline.is_sampled() {
        // What looks like a hole may be a block.
        resident.pinned.clear();
    }
    if !has_unknown_blocks && !state.interner.has_paused {
        let own = taken_with_sbrk(areas, tracker.heap.counters.allocated());
        let own = own.min(resident.parts.allocator_free);
        resident.parts.allocator_free -= own;
        resident.parts.mapped += own;
    }
    Some(Box::new(resident))
}
