//! Keeps a thread waiting while the collector looks into its process.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::layout;

use crate::output::collector_is_gone;
use crate::process::{self, header};

/// For how long the collector may show no sign of life.
pub const PATIENCE_NANOS: u64 = 3_000_000_000;
/// The same when only resident memory is to be measured, which nobody has asked for.
pub const SHORT_PATIENCE_NANOS: u64 = 1_000_000_000;
const NAP: Duration = Duration::from_millis(20);

/// Calls the collector, and waits until it changes `word`.
pub fn wait_while(word: &AtomicU32, value: u32, patience: u64) {
    let (header, mut since) = (header(), monotonic_nanos());
    header.ring_bell();
    let mut beat = header.heartbeat.load(Relaxed);
    while word.load(Relaxed) == value && process::is_open() {
        layout::wait(word, value, Some(NAP));
        let (now, latest) = (monotonic_nanos(), header.heartbeat.load(Relaxed));
        if latest != beat {
            (beat, since) = (latest, now);
        } else if now - since > patience || collector_is_gone() {
            return;
        }
    }
}
