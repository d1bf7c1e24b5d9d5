//! Decides when resident memory is measured: at snapshots, at an exit, and now and then before it.
//!
//! A measurement is a request to the [`Reader`], and a later pass lays the live blocks over its
//! result. All events of a process that waits for a measurement are applied before the request.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::reader::{Reader, Reading, Request, Ticket};
use super::split::split;
use crate::allocators::{OwnedArea, taken_with_sbrk};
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
    /// The snapshot of this time, or else the end of the recording.
    Moment(Option<Time>),
    /// The program waits in `heaptrace_snapshot`.
    OwnSnapshot(Time),
    Periodic,
    /// To see where its anonymous memory has grown.
    Growth,
}

/// The pid and the first stamp of an image.
type Key = (u32, u64);

fn key(image: &Image) -> Key {
    (image.watch.pid, image.hello.stamp)
}

pub struct ResidentMeter {
    reader: Reader,
    /// What the reader is yet to answer, oldest first.
    pending: VecDeque<(Key, Purpose)>,
    answered: u64,
    /// Those that have just begun to wait at their exits. The next pass applies their last events.
    exiting: Vec<Key>,
    sample_due: Time,
    periodic_due: Time,
}

impl ResidentMeter {
    pub fn start(handle: Arc<RecorderHandle>) -> io::Result<Self> {
        let (reader, (pending, exiting, answered)) = (Reader::start(handle)?, Default::default());
        Ok(Self { reader, pending, exiting, answered, sample_due: Time(0), periodic_due: Time(0) })
    }

    /// Whether the results of those requests are in the trace.
    pub fn is_done(&self, ticket: Ticket) -> bool {
        Ticket(self.answered) >= ticket
    }

    /// Whether a process that is stopped for those requests may go on.
    pub fn may_resume(&self, ticket: Ticket) -> bool {
        self.is_done(ticket) || self.reader.has_stalled()
    }

    fn ticket(&self) -> Ticket {
        Ticket(self.answered + self.pending.len() as u64)
    }

    pub fn request(&mut self, image: &Image, purpose: Purpose, state: &RecordingState) -> Ticket {
        let (pid, is_optional) = (image.watch.pid, purpose == Purpose::Periodic);
        let request = Request { pid, has_unknown_blocks: has_unknown_blocks(image), is_optional };
        self.reader.request(request, self.pending.is_empty(), &state.interner.sink);
        self.pending.push_back((key(image), purpose));
        self.ticket()
    }

    fn is_pending(&self, image: &Image, purpose: Purpose) -> bool {
        self.pending.contains(&(key(image), purpose))
    }

    /// At the snapshot of this time, or else as the recording stops.
    pub fn measure_all(
        &mut self,
        time: Option<Time>,
        images: &[Image],
        state: &RecordingState,
    ) -> Ticket {
        for image in images {
            // Or the report would show the snapshot in place of the end.
            image.memory.header().want_split();
            if image.is_running() && image.tracker.is_some() {
                self.request(image, Purpose::Moment(time), state);
            }
        }
        self.ticket()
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
                true => _ = self.request(image, Purpose::Growth, state),
                false => image.anonymous.note(anonymous, None, state.timebase.now()),
            }
        }
        if let Some(id) = image.id().filter(|_| bytes != image.resident) {
            image.resident = bytes;
            state.timeline.open.resident.retain(|&(process, _)| process != id);
            state.timeline.open.resident.push((id, bytes));
        }
    }

    /// Applies the readings that have come, and measures the processes that wait for it. Returns
    /// whether the next pass should follow at once.
    pub fn update(&mut self, images: &mut [Image], state: &mut RecordingState) -> bool {
        while let Ok(reading) = self.reader.readings.try_recv() {
            self.apply(reading, images, state);
        }
        let (exiting, has_stalled) = (std::mem::take(&mut self.exiting), self.reader.has_stalled());
        for image in images {
            let header = image.memory.header();
            if header.awaits_split() && !self.is_pending(image, Purpose::Exit) {
                match self.pending.iter().filter(|it| it.1 == Purpose::Exit).count() {
                    MOST_EXITS.. => header.finish_split(),
                    _ if exiting.contains(&key(image)) => {
                        _ = self.request(image, Purpose::Exit, state)
                    }
                    _ => self.exiting.push(key(image)),
                }
            }
            // That wait has no limit of its own while the heartbeat goes on.
            let waits =
                |it: &(Key, _)| it.0 == key(image) && matches!(it.1, Purpose::OwnSnapshot(_));
            if has_stalled && self.pending.iter().any(waits) {
                header.finish_snapshot();
            }
            let times = image.tracker.as_mut().map(|it| std::mem::take(&mut it.awaited));
            for time in times.into_iter().flatten() {
                self.request(image, Purpose::OwnSnapshot(time), state);
            }
        }
        !self.exiting.is_empty()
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
        let due = images.iter_mut().filter(|image| {
            (image.is_running() && image.tracker.is_some())
                && Duration::from_micros(image.resident / BYTES_PER_MICRO) < slack
                && is_worth_measuring(image, now)
                && image.recent.is_due([image.resident, image.live().bytes], now)
        });
        if let Some(image) = due.min_by_key(|image| image.recent.due) {
            self.sample_one(image, state);
            self.request(image, Purpose::Periodic, state);
        }
    }

    /// Measures all processes for the last time, and waits for that. No ring is drained any more.
    pub fn finish(&mut self, images: &mut [Image], state: &mut RecordingState) {
        images.iter_mut().for_each(|image| self.sample_one(image, state));
        self.measure_all(None, images, state);
        while !self.pending.is_empty()
            && let Ok(reading) = self.reader.readings.recv()
        {
            self.apply(reading, images, state);
        }
    }

    fn apply(&mut self, reading: Reading, images: &mut [Image], state: &mut RecordingState) {
        let Some((wanted, purpose)) = self.pending.pop_front() else { return };
        self.answered += 1;
        let Some(index) = images.iter().position(|image| key(image) == wanted) else { return };
        let (image, areas) = (&images[index], reading.areas.as_deref());
        let (header, now) = (image.memory.header(), state.timeline.now());
        let heartbeat = || {
            images.iter().for_each(Image::heartbeat);
            true
        };
        let time = match purpose {
            Purpose::Exit => {
                header.finish_split();
                None
            }
            Purpose::Moment(time) => time,
            Purpose::OwnSnapshot(time) => {
                header.want_split();
                header.finish_snapshot();
                Some(time)
            }
            Purpose::Growth => {
                let note = |bytes| images[index].anonymous.note(bytes, areas, state.timebase.now());
                return reading.anonymous.into_iter().for_each(note);
            }
            Purpose::Periodic => {
                // No ring is read during the split, so it is dropped as soon as a program calls.
                let wakeups = || images.iter().map(|it| it.memory.header().wakeup.load(Relaxed));
                let (began, before) = (Instant::now(), Vec::from_iter(wakeups()));
                let mut headers = images.iter().map(|image| image.memory.header());
                let is_awaited = headers.any(|it| it.awaits_split() || it.asks_for_exit_stop());
                let go_on = || heartbeat() && !is_awaited && wakeups().eq(before.iter().copied());
                let split = measure(image, areas, Some(now), go_on, state);
                let (sizes, start) = ([image.resident, image.live().bytes], image.process.start);
                images[index].recent.note(split, sizes, start, now);
                let cost = (reading.cost + began.elapsed()).as_nanos() as u64;
                return self.periodic_due = Time(now.0 + REST_PER_COST * cost);
            }
        };

        if let Some(resident) = measure(image, areas, time, heartbeat, state) {
            images[index].recent.supersede(time.is_none());
            state.interner.write(vec![Record::Resident(resident)]);
        }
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
    areas: Option<&[OwnedArea]>,
    time: Option<Time>,
    go_on: impl Fn() -> bool,
    state: &RecordingState,
) -> Option<Box<Resident>> {
    let (areas, tracker) = areas.zip(image.tracker.as_ref()).filter(|_| image.is_running())?;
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
