//! How long the recorder sleeps between passes, and when a program may stamp its events coarsely.

use std::thread::available_parallelism;
use std::time::Duration;

use heaptrace_shared::clock::Clock;

use super::image::Image;
use super::timebase::Timebase;
use super::turns;

/// The sleep adapts within these, to find the rings about a sixteenth full.
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(100);
/// An event with a coarse stamp is dated no earlier than the pass before it.
const COARSE_NAP: Duration = Duration::from_millis(1);
/// About a million allocations a second.
const BUSY_WORDS_PER_MICRO: u64 = 8;
/// So short a burst gains nothing from coarse stamps.
const WARM_UP_WORDS: u64 = 1 << 20;

pub struct Pace {
    pub nap: Duration,
    /// A thread is close to waiting for room.
    pub is_behind: bool,
    is_busy: bool,
    slack: Duration,
    pub cores: usize,
    /// What has arrived while the program was busy.
    busy_words: u64,
}

impl Default for Pace {
    fn default() -> Self {
        let pretended = std::env::var("HEAPTRACE_TEST_CORES").ok().and_then(|it| it.parse().ok());
        let cores = pretended.or_else(|| Some(available_parallelism().ok()?.get())).unwrap_or(1);
        Self {
            nap: SHORTEST_NAP,
            is_behind: false,
            is_busy: false,
            slack: Duration::ZERO,
            cores,
            busy_words: 0,
        }
    }
}

impl Pace {
    /// Call it once the rings are in sight. `changed` if a process has begun or ended.
    pub fn adapt(&mut self, images: &[Image], changed: bool, timebase: &Timebase) {
        let rings = images.iter().flat_map(|image| &image.lanes).map(|lane| &lane.reader.consumer);
        let (fullest, words) = rings.fold((0f32, 0), |(fullest, words), ring| {
            (fullest.max(ring.backlog() as f32 / ring.ring.capacity as f32), words + ring.backlog())
        });
        let micros = (timebase.cut.time.0 - timebase.previous.time.0) / 1000;
        self.is_busy = words > micros * BUSY_WORDS_PER_MICRO;
        let soloist = match images {
            [image] if self.is_busy && timebase.clock == Clock::Cycles => {
                image.lanes.iter().position(|lane| lane.reader.consumer.backlog() == words)
            }
            _ => None,
        };
        self.busy_words += soloist.map_or(0, |_| words);
        let soloist = soloist.filter(|_| self.busy_words > WARM_UP_WORDS);
        let mut coarse = false;
        images.iter().for_each(|image| coarse |= image.memory.header().permit.0.offer(soloist));
        self.is_behind = fullest > 0.5;
        self.slack =
            Duration::from_micros((micros as f32 * (0.5 - fullest) / fullest.max(1e-6)) as u64);
        self.nap = match fullest {
            0.25.. => Duration::ZERO,
            _ if changed => SHORTEST_NAP,
            0.1.. => self.nap / 2,
            ..0.05 => (self.nap * 2).clamp(SHORTEST_NAP, LONGEST_NAP),
            _ => self.nap,
        }
        .min(if coarse { COARSE_NAP } else { LONGEST_NAP });
    }

    /// How long it takes the rings to get half full, at the rate of the last pass.
    pub fn slack(&self) -> Duration {
        self.slack
    }

    /// Call it once the rings have been read.
    pub fn wake_threads(&mut self, images: &mut [Image], timebase: &Timebase) {
        if turns::deal(images, self.cores, self.is_busy, timebase.now()) {
            self.nap = self.nap.min(SHORTEST_NAP);
        }
    }
}
