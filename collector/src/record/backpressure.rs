//! Lets threads that wait for room take turns, if there are more of them than cores.
//!
//! Woken as soon as it has room, each would run for just one ring, and always on cold caches. So
//! only as many go on as there are cores, for about as much work as the kernel would let them do.

use super::image::Image;
use super::tracker::ThreadRing;
use crate::trace::Time;

const TURN: Time = Time::from_millis(10);

/// Call it after each pass. `is_busy` if events come fast; if not, those whose turn it is may be
/// waiting for a thread that is held back. Returns whether any thread is.
pub fn wake_in_turns(images: &mut [Image], cores: usize, is_busy: bool, now: Time) -> bool {
    let rings = images.iter_mut().flat_map(|image| &mut image.rings);
    let (running, others): (Vec<&mut ThreadRing>, Vec<_>) = rings.partition(|it| it.turn_end > now);
    let (mut queue, idle): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.reader.waits());
    let free_cores = cores.saturating_sub(running.len()).max(usize::from(!is_busy));
    let is_crowded = queue.len() > free_cores;
    queue.sort_by_key(|ring| ring.turn_end);
    for (place, ring) in queue.into_iter().enumerate() {
        ring.reader.is_held_back = place >= free_cores;
        if place < free_cores {
            ring.turn_end = Time(now.0 + TURN.0);
            ring.reader.release();
        }
    }
    idle.into_iter().for_each(|ring| ring.reader.is_held_back = is_crowded);
    is_crowded
}
