//! Applies the events of all rings in the order of their stamps, up to the pass's cut.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Books;
use super::events::WORDS_PER_STEP;
use super::image::Image;
use crate::trace::Time;

/// Stands in the place of a lane, for the end of its image.
const END: u32 = u32::MAX;

/// A thread that waits for room drops its events after a second without a heartbeat. So a long pass
/// beats by the clock, not by the work done: on an overloaded machine a little work can take seconds.
const BEAT_INTERVAL: Time = Time::from_millis(10);

/// The next stamp of a lane, then the indexes of the image and the lane.
type Turn = Reverse<(u64, u32, u32)>;

/// Returns the indexes of the images that have ended.
pub fn merge(images: &mut [Image], books: &mut Books) -> Vec<usize> {
    let cut = books.timebase.cut.stamp;
    let mut turns: BinaryHeap<Turn> = BinaryHeap::new();
    for (index, image) in (0..).zip(&*images) {
        let stamps = (0..)
            .zip(&image.lanes)
            .filter_map(|(number, lane)| Some((lane.next_stamp()?, index, number)));
        turns.extend(stamps.map(Reverse).chain(end_turn(image, index)));
    }

    let mut ended = Vec::new();
    let mut next = turns.pop();
    // The only image whose heap may have changes queued.
    let mut unsettled = 0;
    let (mut budget, mut last_beat) = (WORDS_PER_STEP, books.timebase.cut.time);
    while let Some(Reverse((stamp, index, number))) = next.filter(|turn| turn.0.0 < cut) {
        if index != unsettled {
            images[std::mem::replace(&mut unsettled, index) as usize].flush(books);
        }
        advance(images, books.timebase.time_of(stamp), books);
        if budget == 0 {
            budget = WORDS_PER_STEP;
            let now = books.timebase.now();
            if now.0 - last_beat.0 >= BEAT_INTERVAL.0 {
                last_beat = now;
                images.iter().for_each(Image::beat);
            }
        }
        let image = &mut images[index as usize];
        let follower = if number == END {
            if let Some((_, ending)) = image.end.filter(|_| !ended.contains(&(index as usize))) {
                image.finish(ending, books);
                ended.push(index as usize);
            }
            None
        } else {
            let last = turns.peek().map_or(u64::MAX, |turn| turn.0.0).min(cut - 1);
            match take_turn(image, number as usize, last, &mut budget, books) {
                Some(stamp) => Some(Reverse((stamp, index, number))),
                None => end_turn(image, index),
            }
        };
        // Replacing the top is half the work of a push and a pop.
        next = match (follower, turns.peek_mut()) {
            (Some(follower), Some(mut top)) if *top > follower => {
                Some(std::mem::replace(&mut *top, follower))
            }
            (Some(follower), _) => Some(follower),
            (None, top) => top.map(std::collections::binary_heap::PeekMut::pop),
        };
    }

    images.get_mut(unsettled as usize).into_iter().for_each(|image| image.flush(books));
    for Reverse((stamp, index, _)) in turns.into_iter().chain(next) {
        let image = &mut images[index as usize];
        if !image.lanes.is_empty() && books.timebase.is_in_the_future(stamp) {
            image.abandon_corrupt(books);
        }
    }
    let lanes = images.iter_mut().flat_map(|image| &mut image.lanes);
    lanes
        .filter(|lane| lane.reader.consumer.unreleased() > 0)
        .for_each(|lane| lane.reader.release());
    advance(images, books.timebase.cut.time, books);
    ended
}

/// Returns the lane's next stamp, and takes the words that were read off `budget`.
#[inline(always)]
fn take_turn(
    image: &mut Image,
    lane: usize,
    last: u64,
    budget: &mut u64,
    books: &mut Books,
) -> Option<u64> {
    let lane = image.lanes.get_mut(lane)?;
    let backlog = lane.reader.consumer.backlog();
    if image.tracker.as_mut()?.drain(lane, last, books).is_ok() {
        *budget = budget.saturating_sub(backlog - lane.reader.consumer.backlog());
        return lane.next_stamp();
    }
    image.abandon_corrupt(books);
    None
}

/// An image that is over ends once all its events are in.
fn end_turn(image: &Image, index: u32) -> Option<Turn> {
    let (stamp, _) = image.end?;
    image
        .lanes
        .iter()
        .all(|lane| lane.next_stamp().is_none())
        .then_some(Reverse((stamp, index, END)))
}

/// Moves the timeline's clock, and writes the bucket that this closes.
#[inline(always)]
pub fn advance(images: &mut [Image], time: Time, books: &mut Books) {
    if !books.timeline.advance(time) {
        close_bucket(images, books);
    }
}

#[cold]
fn close_bucket(images: &mut [Image], books: &mut Books) {
    images.iter().for_each(Image::beat);
    let heaps = images.iter_mut().filter_map(|image| Some(&mut image.tracker.as_mut()?.heap));
    let mut records = books.closer.close_bucket(&mut books.timeline, heaps);
    records.append(&mut books.catalog.after_bucket);
    books.catalog.write(records);
}
