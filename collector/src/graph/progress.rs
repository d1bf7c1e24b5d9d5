//! How far the work on a graph has come, and whether it is still wanted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::system::spill;

#[derive(Default)]
pub struct Progress {
    cancelled: AtomicBool,
    reports: AtomicU32,
    latest: Mutex<Option<String>>,
    /// When the stopped process should run again.
    end_of_pause: OnceLock<Instant>,
}

impl Progress {
    /// Says what is being done. Fails once the graph is cancelled, or has no room.
    pub fn report(&self, what: &str) -> Result<()> {
        ensure!(!self.is_cancelled(), "it was cancelled");
        spill::check()?;
        self.reports.fetch_add(1, Relaxed);
        if let Ok(mut latest) = self.latest.lock() {
            *latest = Some(what.to_owned());
        }
        Ok(())
    }

    pub fn report_share(&self, what: &str, done: usize, total: usize) -> Result<()> {
        self.report(&format!("{what}: {}%", done * 100 / total.max(1)))
    }

    /// It changes for as long as the work goes on.
    pub fn reports(&self) -> u32 {
        self.reports.load(Relaxed).wrapping_add(spill::Buffer::writes())
    }

    /// The latest report, if there has been one since the last call.
    pub fn take_report(&self) -> Option<String> {
        self.latest.lock().ok()?.take()
    }

    /// The process has just been stopped, and should not stay so for longer than this.
    pub fn limit_pause(&self, longest: Duration) {
        _ = self.end_of_pause.set(Instant::now() + longest);
    }

    pub fn is_pause_too_long(&self) -> bool {
        self.end_of_pause.get().is_some_and(|&end| Instant::now() > end)
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }
}
