//! Applies the events of all rings in the order of their stamps, up to the pass's cutoff.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::events::{WORDS_PER_STEP, drain};
use super::image::Image;
use super::listener::Listener;
use super::state::RecordingState;
use crate::trace::Time;

/// Stands in the place of a ring's index, for the end of its image.
const END: u32 = u32::MAX;

/// A thread that waits for room drops its events after a second without a heartbeat. So a long pass
/// beats by the clock, not by the work done: on an overloaded machine a little work can take seconds.
const HEARTBEAT_INTERVAL: Time = Time::from_millis(10);

/// The next stamp of a ring, then the indexes of the image and the ring.
type Next = Reverse<(u64, u32, u32)>;

/// Returns the indexes of the images that have ended. The `listener` gets a long pass's heartbeats too.
pub fn merge(
    images: &mut [Image],
    mut listener: Option<&mut Listener>,
    state: &mut RecordingState,
) -> Vec<usize> {
    let cutoff = state.timebase.cutoff.stamp;
    let mut queue: BinaryHeap<Next> = BinaryHeap::new();
    for (index, image) in (0..).zip(&*images) {
        let stamps = (0..)
            .zip(&image.rings)
            .filter_map(|(number, ring)| Some((ring.next_stamp()?, index, number)));
        queue.extend(stamps.map(Reverse).chain(end_entry(image, index)));
    }

    let mut ended = Vec::new();
    let mut next = queue.pop();
    // The only image whose heap may have changes queued.
    let mut unflushed = 0;
    let (mut budget, mut last_beat) = (WORDS_PER_STEP, state.timebase.cutoff.time);
    while let Some(Reverse((stamp, index, number))) = next.filter(|entry| entry.0.0 < cutoff) {
        if index != unflushed {
            images[std::mem::replace(&mut unflushed, index) as usize].flush(state);
        }
        advance(images, state.timebase.time_of(stamp), state);
        if budget == 0 {
            budget = WORDS_PER_STEP;
            let now = state.timebase.now();
            if now.0 - last_beat.0 >= HEARTBEAT_INTERVAL.0 {
                last_beat = now;
                images.iter().for_each(Image::heartbeat);
                listener.iter_mut().for_each(|listener| listener.heartbeat());
            }
        }
        let image = &mut images[index as usize];
        let successor = if number == END {
            if let Some((_, ending)) = image.end.filter(|_| !ended.contains(&(index as usize))) {
                image.finish(ending, state);
                ended.push(index as usize);
            }
            None
        } else {
            let last = queue.peek().map_or(u64::MAX, |entry| entry.0.0).min(cutoff - 1);
            match drain_ring(image, number as usize, last, &mut budget, state) {
                Some(stamp) => Some(Reverse((stamp, index, number))),
                None => end_entry(image, index),
            }
        };
        // Replacing the top is half the work of a push and a pop.
        next = match (successor, queue.peek_mut()) {
            (Some(successor), Some(mut top)) if *top > successor => {
                Some(std::mem::replace(&mut *top, successor))
            }
            (Some(successor), _) => Some(successor),
            (None, top) => top.map(std::collections::binary_heap::PeekMut::pop),
        };
    }

    images.get_mut(unflushed as usize).into_iter().for_each(|image| image.flush(state));
    for Reverse((stamp, index, _)) in queue.into_iter().chain(next) {
        let image = &mut images[index as usize];
        if !image.rings.is_empty() && state.timebase.is_in_the_future(stamp) {
            image.abandon_corrupt(state);
        }
    }
    let rings = images.iter_mut().flat_map(|image| &mut image.rings);
    rings
        .filter(|ring| ring.reader.consumer.unreleased() > 0)
        .for_each(|ring| ring.reader.release());
    advance(images, state.timebase.cutoff.time, state);
    ended
}

/// Returns the ring's next stamp, and takes the words that were read off `budget`.
#[inline(always)]
fn drain_ring(
    image: &mut Image,
    ring: usize,
    last: u64,
    budget: &mut u64,
    state: &mut RecordingState,
) -> Option<u64> {
    let ring = image.rings.get_mut(ring)?;
    let backlog = ring.reader.consumer.backlog();
    if drain(image.tracker.as_mut()?, ring, last, state).is_ok() {
        *budget = budget.saturating_sub(backlog - ring.reader.consumer.backlog());
        return ring.next_stamp();
    }
    image.abandon_corrupt(state);
    None
}

/// An image that is over ends once all its events are in.
fn end_entry(image: &Image, index: u32) -> Option<Next> {
    let (stamp, _) = image.end?;
    image
        .rings
        .iter()
        .all(|ring| ring.next_stamp().is_none())
        .then_some(Reverse((stamp, index, END)))
}

/// Moves the timeline's clock, and writes the bucket that this closes.
#[inline(always)]
pub fn advance(images: &mut [Image], time: Time, state: &mut RecordingState) {
    if !state.timeline.advance(time) {
        close_bucket(images, state);
    }
}

#[cold]
fn close_bucket(images: &mut [Image], state: &mut RecordingState) {
    images.iter().for_each(Image::heartbeat);
    let heaps = images.iter_mut().filter_map(|image| Some(&mut image.tracker.as_mut()?.heap));
    let mut records = state.closer.close_bucket(&mut state.timeline, heaps);
    records.append(&mut state.interner.after_bucket);
    state.interner.write(records);
}
