//! Measures what the resident memory of a process consists of: at snapshots, and at or near its end.
//!
//! The kernel tells which pages are resident, and the books tell where the live blocks lie. An
//! exiting process waits only while the kernel is asked.

mod recent;
mod split;

pub use recent::{Recent, refresh};

use super::Books;
use super::image::Image;
use crate::allocators::{OwnedArea, Owner, owned_areas, taken_with_sbrk};
use crate::trace::{Record, Resident, Time};

/// A smaller process is not measured...
const LARGE: u64 = 16 << 20;
/// ...unless it has run for so long that a wait at its exit is as nothing.
const OLD: Time = Time::from_millis(100);
/// If more wait at their exits at once, the others go on unmeasured, so that they never queue.
const MOST_EXITS: usize = 8;

fn is_worth_measuring(image: &Image, now: Time) -> bool {
    image.resident >= LARGE || now.0.saturating_sub(image.process.start.0) >= OLD.0
}

/// Tells a process whether to wait at its exit, if it has one thread then.
pub fn plan_exit(image: &Image, now: Time) {
    if is_worth_measuring(image, now) {
        image.memory.header().want_split();
    }
}

/// The pids that wait at their exit. Taken before a pass, their events are in the books after it.
pub fn exiting(images: &[Image]) -> Vec<u32> {
    let mut waiting = images.iter().filter(|image| image.memory.header().awaits_split());
    let pids = waiting.by_ref().take(MOST_EXITS).map(|image| image.watch.pid).collect();
    waiting.for_each(|image| image.memory.header().finish_split());
    pids
}

/// Of a process that waits at its exit, or is stopped there.
pub fn at_exit(pid: u32, images: &mut [Image], books: &mut Books) {
    let Some(index) = images.iter().rposition(|image| image.watch.pid == pid) else { return };
    let image = &images[index];
    // It waits for a limited time, and may be half gone.
    let areas = look(image, beat(images)).filter(|_| image.watch.resident_bytes().is_some());
    image.memory.header().finish_split();
    write(index, &areas, None, images, books);
}

/// Of each process that waits in `heaptrace_snapshot`.
pub fn at_own_snapshots(images: &mut [Image], books: &mut Books) {
    for index in 0..images.len() {
        let times = images[index].tracker.as_mut().map(|it| std::mem::take(&mut it.awaited));
        let Some(times) = times.filter(|times| !times.is_empty()) else { continue };
        let image = &images[index];
        let areas = look(image, beat(images));
        image.memory.header().want_split();
        image.memory.header().finish_snapshot();
        times.into_iter().for_each(|time| write(index, &areas, Some(time), images, books));
    }
}

/// Of all that run: at the snapshot of this time, or else as the recording stops.
pub fn of_all(snapshot: Option<Time>, images: &mut [Image], books: &mut Books) {
    for index in 0..images.len() {
        // Or the report would show the snapshot in place of the end.
        images[index].memory.header().want_split();
        write(index, &look(&images[index], beat(images)), snapshot, images, books);
    }
}

/// The resident bytes of a process's private, writable memory outside its allocator's heaps.
#[derive(Default)]
pub struct Private {
    pub stacks_and_globals: u64,
    /// With the blocks that have a mapping of their own.
    pub mapped: u64,
}

pub fn private(image: &Image) -> Option<Private> {
    let go_on = beat(std::slice::from_ref(image));
    let areas = owned_areas(image.watch.pid, has_unknown_blocks(image), go_on)?;
    let mut private = Private::default();
    for OwnedArea { area, owner, .. } in areas {
        match owner {
            _ if area.mapping.shared || !area.mapping.writable => {}
            Owner::Allocator => {}
            Owner::Program => private.mapped += area.resident,
            Owner::File | Owner::Stack | Owner::Profiler => {
                private.stacks_and_globals += area.resident;
            }
        }
    }
    Some(private)
}

/// Shows the programs that the collector is at work, and goes on.
fn beat(images: &[Image]) -> impl Fn() -> bool {
    || {
        images.iter().for_each(Image::beat);
        true
    }
}

fn look(image: &Image, go_on: impl Fn() -> bool) -> Option<Vec<OwnedArea>> {
    (image.is_running() && image.tracker.is_some()).then_some(())?;
    owned_areas(image.watch.pid, has_unknown_blocks(image), go_on)
}

fn has_unknown_blocks(image: &Image) -> bool {
    image.hello.attached || image.hello.forked || image.hello.bypassed || image.has_lost_events
}

fn write(
    index: usize,
    areas: &Option<Vec<OwnedArea>>,
    snapshot: Option<Time>,
    images: &mut [Image],
    books: &mut Books,
) {
    let Some(resident) = measure(&images[index], areas, snapshot, beat(images), books) else {
        return;
    };
    match snapshot {
        Some(_) => images[index].recent.outdate(),
        None => images[index].recent.settle(),
    }
    books.catalog.write(vec![Record::Resident(resident)]);
}

fn measure(
    image: &Image,
    areas: &Option<Vec<OwnedArea>>,
    time: Option<Time>,
    go_on: impl Fn() -> bool,
    books: &Books,
) -> Option<Box<Resident>> {
    let (areas, tracker) = areas.as_ref().zip(image.tracker.as_ref())?;
    let has_unknown_blocks = has_unknown_blocks(image);
    let mut resident = split::split(areas, &tracker.heap, &books.timeline, go_on)?;
    (resident.snapshot, resident.has_unknown_blocks) = (time, has_unknown_blocks);
    if has_unknown_blocks || books.timeline.is_sampled() {
        // What looks like a hole may be a block.
        resident.pinned.clear();
    }
    if !has_unknown_blocks && !books.catalog.has_paused {
        let own = taken_with_sbrk(areas, tracker.heap.allocated());
        let own = own.min(resident.parts.allocator_free);
        resident.parts.allocator_free -= own;
        resident.parts.mapped += own;
    }
    Some(Box::new(resident))
}
