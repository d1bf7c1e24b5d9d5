//! Pushes profiles to Pyroscope, from a thread of its own.
//!
//! The server adds up allocations over time, so each profile has those since the one before.

mod queue;
mod refusal;
mod target;
mod worker;

use std::convert::Infallible;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;

use super::totals::SharedTotals;
use crate::system::http;
pub use target::{PushOptions, Target};
use worker::{Outcome, Worker};

/// How long the profiles that are left may take once recording has ended.
const FINAL_WAIT: Duration = Duration::from_secs(5);

pub struct Pusher {
    server: String,
    outcome: Arc<Mutex<Outcome>>,
    warned: bool,
    /// A message asks for the last profile. Without one, recording never began.
    end: Sender<()>,
    /// Disconnects when the thread ends.
    running: Receiver<Infallible>,
}

impl Pusher {
    pub fn start(target: Target, totals: SharedTotals) -> Result<Self> {
        let (server, outcome) = (http::server_name(&target.url), Arc::default());
        let (end, ended) = crossbeam_channel::bounded(1);
        let (alive, running) = crossbeam_channel::bounded(0);
        let shared = Arc::clone(&outcome);
        let work = move || {
            let _alive = alive;
            Worker::new(target, totals, shared).run(&ended);
        };
        thread::Builder::new().name("push".into()).spawn(work).context("can't start a thread")?;
        Ok(Self { server, outcome, warned: false, end, running })
    }

    /// Says once that profiles are being lost.
    pub fn warning(&mut self) -> Option<String> {
        let outcome = self.outcome.lock();
        let cause = outcome.failure.as_ref().filter(|_| outcome.lost_one && !self.warned)?;
        self.warned = true;
        Some(format!("a profile could not be pushed to {}: {cause}", self.server))
    }

    pub fn finish(self) -> Option<String> {
        _ = self.end.send(());
        let late = self.running.recv_timeout(FINAL_WAIT) == Err(RecvTimeoutError::Timeout);
        let Outcome { made, delivered, failure, .. } = &*self.outcome.lock();
        let cause = failure.as_deref().filter(|_| !late).unwrap_or("it did not answer in time");
        let server = &self.server;
        (late || delivered < made).then(|| {
            format!("not all profiles were pushed to {server} ({delivered} arrived): {cause}")
        })
    }
}
