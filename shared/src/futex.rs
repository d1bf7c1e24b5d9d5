//! Waiting on a word of memory, also across processes.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

/// Sleeps while `word` holds `value`. It may return early.
pub fn wait(word: &AtomicU32, value: u32, timeout: Option<Duration>) {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    _ = futex::wait(word, Flags::empty(), value, timeout.as_ref());
}

pub fn wake(word: &AtomicU32) {
    _ = futex::wake(word, Flags::empty(), 1);
}

pub fn wake_all(word: &AtomicU32) {
    _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}
