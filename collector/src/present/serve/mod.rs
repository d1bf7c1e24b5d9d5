//! Feeds other systems while recording: `--listen` and `--push`. See `docs/reference/exports.md`.
//!
//! ```text
//! records -> queue -> running totals -> pprof, metrics -> listen
//!                                    -> pprof ----------> push
//! ```
//!
//! The recording only ever adds to a queue here. All network traffic happens on other
//! threads, which hold no lock meanwhile.

mod listen;
mod metrics;
mod push;
mod routes;
mod totals;

use std::net::SocketAddr;

use anyhow::{Context, Result};

use crate::analysis::Corrections;
use crate::trace::{Follower, Record};
pub use listen::address;
use push::Pusher;
pub use push::{PushOptions, Target};
use totals::RecordSender;

/// Follows a recording, and serves or pushes its figures.
pub struct Publisher {
    records: RecordSender,
    /// Where it listens, with the port that the kernel chose for port 0.
    pub address: Option<SocketAddr>,
    pusher: Option<Pusher>,
}

impl Publisher {
    pub fn start(
        listen: Option<SocketAddr>,
        push: Option<Target>,
        corrections: Corrections,
    ) -> Result<Self> {
        let (records, totals) = totals::start(corrections).context("can't start a thread")?;
        let serve = |address| {
            listen::start(address, totals.clone())
                .with_context(|| format!("can't listen on {address}"))
        };
        let address = listen.map(serve).transpose()?;
        let pusher = push.map(|target| Pusher::start(target, totals)).transpose()?;
        Ok(Self { records, address, pusher })
    }
}

impl Follower for Publisher {
    fn push(&mut self, record: &Record) {
        self.records.send(record);
    }

    fn warning(&mut self) -> Option<String> {
        self.pusher.as_mut()?.warning()
    }

    fn finish(self: Box<Self>) -> Option<String> {
        self.pusher?.finish()
    }
}
