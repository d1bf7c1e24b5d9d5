//! Applies the events of one ring to its heap. This is the collector's innermost loop.

use std::sync::atomic::AtomicU64;

use heaptrace_shared::event::{Event, Kind};
use heaptrace_shared::ring::Corrupt;

use super::rare_events;
use super::state::RecordingState;
use super::tracker::{ThreadRing, Tracker};

/// How many words are applied before the clock is read to see whether a heartbeat is due.
pub const WORDS_PER_STEP: u64 = 1 << 12;

/// Whether `words` begin with the end of a `realloc` that is stamped up to `last`.
#[inline(always)]
fn is_uninterrupted_realloc(words: &[AtomicU64], last: u64) -> bool {
    Event::stamp(words).is_some_and(|stamp| stamp <= last)
        && Event::read(words).is_ok_and(|event| event.head.kind == Kind::Reallocate)
}

/// Queues the ring's events up to the stamp `last`, or until the open bucket is over.
#[inline(always)]
pub fn drain(
    tracker: &mut Tracker,
    ring: &mut ThreadRing,
    last: u64,
    state: &mut RecordingState,
) -> Result<(), Corrupt> {
    let mut words = ring.reader.consumer.unread();
    let unread = words.len();
    // Only a part at a time, so that the thread gets room back early.
    let step = WORDS_PER_STEP.min(ring.reader.consumer.ring.capacity / 8);
    let stretch = ring.reader.consumer.before_wrap().min(step);
    let rest = unread.saturating_sub(stretch as usize);
    while words.len() > rest {
        let Some(stamp) = Event::stamp(words).filter(|&stamp| stamp <= last) else { break };
        if !state.timeline.advance(state.timebase.time_of(stamp)) {
            break;
        }
        let event = Event::read(words)?;
        words = &words[event.words..];
        let head = event.head;
        if head.kind == Kind::Free {
            tracker.heap.free(&mut state.timeline, head.address);
        } else if head.kind == Kind::Allocate {
            tracker.allocate(&event, ring, state)?;
        } else if head.kind == Kind::ReallocBegin
            && tracker.moves.is_none()
            && words.len() > rest
            && is_uninterrupted_realloc(words, last)
        {
            ring.replacing = Some(head.address);
        } else {
            rare_events::apply(tracker, &event, ring, state)?;
        }
    }
    ring.reader.consumer.advance(unread - words.len());
    if ring.reader.consumer.unreleased() >= ring.reader.consumer.ring.capacity / 8 {
        ring.reader.release();
    }
    Ok(())
}
