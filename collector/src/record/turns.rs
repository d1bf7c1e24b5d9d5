//! Lets threads that wait for room take turns, if there are more of them than cores.
//!
//! Woken as soon as it has room, each would run for just one ring, and always on cold caches. So
//! only as many go on as there are cores, for about as much work as the kernel would let them do.

use super::events::Lane;
use super::image::Image;
use crate::trace::Time;

const TURN: Time = Time::from_millis(10);

/// Call it after each pass. `is_busy` if events come fast; if not, those whose turn it is may be
/// waiting for one that is held back. Returns whether any is.
pub fn deal(images: &mut [Image], cores: usize, is_busy: bool, now: Time) -> bool {
    let lanes = images.iter_mut().flat_map(|image| &mut image.lanes);
    let (seated, others): (Vec<&mut Lane>, Vec<_>) = lanes.partition(|it| it.turn_end > now);
    let (mut queue, idle): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.reader.waits());
    let seats = cores.saturating_sub(seated.len()).max(usize::from(!is_busy));
    let is_crowded = queue.len() > seats;
    queue.sort_by_key(|lane| lane.turn_end);
    for (place, lane) in queue.into_iter().enumerate() {
        lane.reader.is_held_back = place >= seats;
        if place < seats {
            lane.turn_end = Time(now.0 + TURN.0);
            lane.reader.release();
        }
    }
    idle.into_iter().for_each(|lane| lane.reader.is_held_back = is_crowded);
    is_crowded
}
