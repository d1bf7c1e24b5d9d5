//! Keeps a thread waiting while the collector looks into its process.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::futex;

use crate::output::collector_is_gone;
use crate::process::{self, header};

/// For how long the collector may show no sign of life.
const PATIENCE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(20);

/// Calls the collector, and waits until it changes `word`, or for `longest`.
pub fn wait_while(word: &AtomicU32, value: u32, longest: Duration) {
    let header = header();
    header.wake_collector();
    let mut beat = header.heartbeat.load(Relaxed);
    let (mut waited, mut last_beat) = (Duration::ZERO, Duration::ZERO);
    while word.load(Relaxed) == value && process::is_open() && waited < longest {
        let before = monotonic_nanos();
        futex::wait(word, value, Some(NAP));
        // Anything longer was a stop, as for a heap graph.
        waited += Duration::from_nanos(monotonic_nanos() - before).min(2 * NAP);
        let latest = header.heartbeat.load(Relaxed);
        if latest != beat {
            (beat, last_beat) = (latest, waited);
        } else if waited - last_beat > PATIENCE || collector_is_gone() {
            return;
        }
    }
}
