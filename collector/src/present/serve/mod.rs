//! Feeds other systems while recording: `--listen` and `--push`. See `docs/reference/exports.md`.
//!
//! ```text
//! records -> feed -> digest -> pprof, metrics -> listen
//!                           -> pprof ----------> push
//! ```
//!
//! The recording only ever adds to a queue here. Whoever talks to the network has a thread of its
//! own, and holds no lock while it does.

mod digest;
mod feed;
mod listen;
mod metrics;
mod push;
mod routes;

use std::net::SocketAddr;

use anyhow::{Context, Result};

use crate::trace::{Follower, Record};
use feed::Feed;
pub use listen::address;
use push::Pusher;
pub use push::{PushOptions, Target};

pub struct Fleet {
    feed: Feed,
    /// Where it listens, with the port that the kernel chose for port 0.
    pub address: Option<SocketAddr>,
    pusher: Option<Pusher>,
}

impl Fleet {
    pub fn start(listen: Option<SocketAddr>, push: Option<Target>) -> Result<Self> {
        let feed = Feed::start().context("can't start a thread")?;
        let serve = |address| {
            listen::start(address, feed.source())
                .with_context(|| format!("can't listen on {address}"))
        };
        let address = listen.map(serve).transpose()?;
        let pusher = push.map(|target| Pusher::start(target, feed.source())).transpose()?;
        Ok(Self { feed, address, pusher })
    }
}

impl Follower for Fleet {
    fn push(&mut self, record: &Record) {
        self.feed.push(record);
    }

    fn warning(&mut self) -> Option<String> {
        self.pusher.as_mut()?.warning()
    }

    fn finish(self: Box<Self>) -> Option<String> {
        self.pusher?.finish()
    }
}
