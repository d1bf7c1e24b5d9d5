//! Measures what the resident memory of a process consists of: at snapshots, and at its end.
//!
//! The kernel tells which pages are resident, and the books tell where the live blocks lie. An
//! exiting process waits only while the kernel is asked.

mod owners;
mod split;

use super::Books;
use super::image::Image;
use crate::collect::inspect::{self, Area};
use crate::trace::{Record, Time};

/// A smaller process is not held at its exit...
const LARGE: u64 = 16 << 20;
/// ...unless it has run for so long that the wait is as nothing.
const OLD: Time = Time::from_millis(100);

/// Tells a process of this resident size whether to wait at its exit.
pub fn plan_exit(image: &Image, resident: u64, now: Time) {
    let is_old = now.0.saturating_sub(image.process.start.0) >= OLD.0;
    if resident >= LARGE || is_old {
        image.memory.header().want_split();
    }
}

/// The pids that wait at their exit. Taken before a pass, their events are in the books after it.
pub fn exiting(images: &[Image]) -> Vec<u32> {
    let waiting = images.iter().filter(|image| image.memory.header().awaits_split());
    waiting.map(|image| image.watch.pid).collect()
}

pub fn at_exit(pids: &[u32], images: &[Image], books: &mut Books) {
    for image in images.iter().filter(|image| pids.contains(&image.watch.pid)) {
        let areas = look(image, images);
        image.memory.header().finish_split();
        write(image, &areas, None, images, books);
    }
}

/// Of each process that waits in `heaptrace_snapshot`.
pub fn at_own_snapshots(images: &mut [Image], books: &mut Books) {
    for index in 0..images.len() {
        let times = images[index].tracker.as_mut().map(|it| std::mem::take(&mut it.awaited));
        let Some(times) = times.filter(|times| !times.is_empty()) else { continue };
        let image = &images[index];
        let areas = look(image, images);
        image.memory.header().want_split();
        image.memory.header().finish_snapshot();
        times.into_iter().for_each(|time| write(image, &areas, Some(time), images, books));
    }
}

/// Of all that run: at the snapshot of this time, or else as the recording stops.
pub fn of_all(snapshot: Option<Time>, images: &[Image], books: &mut Books) {
    for image in images {
        // Or the report would show the snapshot in place of the end.
        image.memory.header().want_split();
        write(image, &look(image, images), snapshot, images, books);
    }
}

fn look(image: &Image, images: &[Image]) -> Option<Vec<Area>> {
    (image.is_running() && image.tracker.is_some()).then_some(())?;
    inspect::areas(image.watch.pid, || images.iter().for_each(Image::beat))
}

fn write(
    image: &Image,
    areas: &Option<Vec<Area>>,
    snapshot: Option<Time>,
    images: &[Image],
    books: &mut Books,
) {
    let (Some(areas), Some(tracker)) = (areas, &image.tracker) else { return };
    let has_unknown_blocks =
        image.hello.attached || image.hello.forked || image.hello.bypassed || image.has_lost_events;
    let beat = || images.iter().for_each(Image::beat);
    let mut resident = split::split(areas, &tracker.heap, &books.ledger, beat);
    (resident.snapshot, resident.has_unknown_blocks) = (snapshot, has_unknown_blocks);
    if has_unknown_blocks || books.ledger.is_sampled() {
        // What looks like a hole may be a block.
        resident.pinned.clear();
    }
    books.catalog.write(vec![Record::Resident(Box::new(resident))]);
}
