//! Measures running processes now and then, for those that will not be measured at their end: a
//! process with threads can't wait at its exit, and one that is killed has none.
//!
//! No ring is read meanwhile. So that no thread has to wait, a measurement begins only if the rings
//! will last, and is dropped as soon as a program calls for the collector.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::record::Books;
use crate::record::image::Image;
use crate::trace::{Record, Resident, Time};

/// A process is measured again once its heap or its resident size has changed by this part.
const CHANGE: u64 = 50;
/// About how much resident memory the kernel sums up in a microsecond. That can't be interrupted.
const BYTES_PER_MICRO: u64 = 128 << 10;
/// Measuring takes one part in so many of the collector's time.
const REST_PER_COST: u64 = 25;
const SHORTEST_REST: Time = Time::from_millis(25);
/// The rest between two measurements of a process is this part of its age, up to a limit.
const AGE_PER_REST: u64 = 50;
const LONGEST_REST: Time = Time::from_millis(10_000);

/// The latest measurement of one process.
#[derive(Default)]
pub struct Recent {
    split: Option<Box<Resident>>,
    /// The resident size and the live bytes at that time.
    sizes: [u64; 2],
    due: Time,
    /// It was still changing, so it is measured once more.
    was_changing: bool,
}

impl Recent {
    /// The end itself has been measured.
    pub fn settle(&mut self) {
        (self.split, self.due) = (None, Time(u64::MAX));
    }

    /// A snapshot is later, so the next measurement can't wait for a change.
    pub fn outdate(&mut self) {
        (self.split, self.sizes) = (None, [0; 2]);
    }

    pub fn into_record(self) -> Option<Record> {
        self.split.map(Record::Resident)
    }
}

fn sizes(image: &Image) -> [u64; 2] {
    [image.resident, image.tracker.as_ref().map_or(0, |tracker| tracker.heap.live().bytes)]
}

fn has_changed(image: &Image) -> bool {
    let mut sizes = sizes(image).into_iter().zip(image.recent.sizes);
    sizes.any(|(new, old)| new.abs_diff(old) > old / CHANGE)
}

/// Measures the process that has waited longest, if any has changed. Returns when to come again.
/// `slack` is for how long the rings will last.
pub fn refresh(images: &mut [Image], slack: Duration, books: &mut Books) -> Time {
    let (now, began) = (books.timeline.now(), Instant::now());
    let is_due = |&index: &usize| {
        let (image, recent) = (&images[index], &images[index].recent);
        now >= recent.due
            && Duration::from_micros(image.resident / BYTES_PER_MICRO) < slack
            && super::is_worth_measuring(image, now)
            && (recent.was_changing || has_changed(image))
    };
    let Some(index) = (0..images.len()).filter(is_due).min_by_key(|&it| images[it].recent.due)
    else {
        return now;
    };
    images[index].sample_resident(books);
    let image = &images[index];
    let bells = || images.iter().map(|it| it.memory.header().wakeup.load(Relaxed));
    let rung = Vec::from_iter(bells());
    let waits = |image: &Image| {
        image.memory.header().awaits_split() || image.memory.header().asks_for_exit_stop()
    };
    if images.iter().any(waits) {
        return now;
    }
    let go_on = || super::beat(images)() && bells().eq(rung.iter().copied());
    let areas = super::look(image, go_on).filter(|_| image.watch.resident_bytes().is_some());
    let split = super::measure(image, &areas, Some(now), go_on, books);
    let age = now.0.saturating_sub(image.process.start.0);
    let due = Time(now.0 + (age / AGE_PER_REST).clamp(SHORTEST_REST.0, LONGEST_REST.0));
    let (sizes, is_changing) = (sizes(image), has_changed(image));
    let recent = &mut images[index].recent;
    recent.due = due;
    if let Some(mut split) = split {
        if is_changing {
            // Its blocks may be just about to be filled.
            split.untouched.clear();
        }
        *recent = Recent { split: Some(split), sizes, due, was_changing: is_changing };
    }
    Time(now.0 + REST_PER_COST * began.elapsed().as_nanos() as u64)
}
