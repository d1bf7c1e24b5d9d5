//! How long the recorder sleeps between passes, and when a program may stamp its events coarsely.

use std::thread::available_parallelism;
use std::time::Duration;

use heaptrace_shared::clock::Clock;

use super::backpressure;
use super::image::Image;
use super::timebase::Timebase;

/// The sleep adapts within these, to find the rings about a sixteenth full.
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// An event with a coarse stamp is dated no earlier than the pass before it.
const COARSE_SLEEP: Duration = Duration::from_millis(1);
/// About a million allocations a second.
const BUSY_WORDS_PER_MICRO: u64 = 8;
/// So short a burst gains nothing from coarse stamps.
const WARM_UP_WORDS: u64 = 1 << 20;

#[derive(Default)]
pub struct Polling {
    pub sleep: Duration,
    /// A thread is close to waiting for room.
    pub is_behind: bool,
    is_busy: bool,
    /// How long it takes the rings to get half full, at the rate of the last pass.
    pub slack: Duration,
    pub cores: usize,
    /// How many words have arrived while one thread alone was busy.
    busy_words: u64,
}

impl Polling {
    pub fn new() -> Self {
        let pretended = std::env::var("HEAPTRACE_TEST_CORES").ok().and_then(|it| it.parse().ok());
        let cores = pretended.or_else(|| Some(available_parallelism().ok()?.get())).unwrap_or(1);
        Self { sleep: SHORTEST_SLEEP, cores, ..Self::default() }
    }

    /// Call it once the heads of the rings have been read. `changed` if a process has begun or ended.
    pub fn adapt(&mut self, images: &[Image], changed: bool, timebase: &Timebase) {
        let rings = images.iter().flat_map(|image| &image.rings).map(|ring| &ring.reader.consumer);
        let (fullest, words) = rings.fold((0f32, 0), |(fullest, words), ring| {
            (fullest.max(ring.backlog() as f32 / ring.ring.capacity as f32), words + ring.backlog())
        });
        let micros = (timebase.cutoff.time.0 - timebase.previous.time.0) / 1000;
        self.is_busy = words > micros * BUSY_WORDS_PER_MICRO;
        let only_busy = match images {
            [image] if self.is_busy && timebase.clock == Clock::Cycles => {
                image.rings.iter().position(|ring| ring.reader.consumer.backlog() == words)
            }
            _ => None,
        };
        self.busy_words += only_busy.map_or(0, |_| words);
        let only_busy = only_busy.filter(|_| self.busy_words > WARM_UP_WORDS);
        let mut coarse = false;
        images.iter().for_each(|image| coarse |= image.memory.header().permit.0.offer(only_busy));
        self.is_behind = fullest > 0.5;
        self.slack =
            Duration::from_micros((micros as f32 * (0.5 - fullest) / fullest.max(1e-6)) as u64);
        self.sleep = match fullest {
            0.25.. => Duration::ZERO,
            _ if changed => SHORTEST_SLEEP,
            0.1.. => self.sleep / 2,
            ..0.05 => (self.sleep * 2).clamp(SHORTEST_SLEEP, LONGEST_SLEEP),
            _ => self.sleep,
        }
        .min(if coarse { COARSE_SLEEP } else { LONGEST_SLEEP });
    }

    /// Call it once the rings have been drained.
    pub fn wake_threads(&mut self, images: &mut [Image], timebase: &Timebase) {
        if backpressure::wake_in_turns(images, self.cores, self.is_busy, timebase.now()) {
            self.sleep = self.sleep.min(SHORTEST_SLEEP);
        }
    }
}
