//! The channel by which a command reaches the collector of a running program.
//!
//! A collector listens on an abstract socket that is named after its session, as the memory that it
//! shares with each process is. So a pid's mappings lead to it. Only root and the collector's own
//! user are heard. A request and its replies are lines of JSON, private to one version.

mod client;
mod locate;
mod server;

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;

pub use client::Collector;
pub use locate::{reach, sessions};
use serde::{Deserialize, Serialize};
pub use server::{Call, Server, refusal};

use crate::system::files::identity;
use crate::trace::Snapshot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Status,
    Snapshot {
        name: Option<String>,
    },
    /// A snapshot with a graph of this process; or of each, if it is none of those recorded.
    Graph {
        name: Option<String>,
        pid: u32,
    },
    DeleteSnapshots(Vec<Snapshot>),
    /// Finish the trace, and let the programs go on.
    Stop,
}

/// `Taken`, any number of `Progress`, and then one of the others. A refusal is `Failed` alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The collector acts only once it has sent this, which it can't after the caller has hung up.
    Taken,
    Progress(String),
    Failed(String),
    /// What was asked for is in the trace.
    Done {
        trace: PathBuf,
        /// Its device and inode. The path may mean another file to the caller.
        identity: Option<(u64, u64)>,
        snapshot: Option<Snapshot>,
    },
}

impl Reply {
    pub fn done(trace: PathBuf, snapshot: Option<Snapshot>) -> Self {
        Self::Done { identity: trace.metadata().ok().map(identity), trace, snapshot }
    }
}

fn address(session_name: &[u8]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name([session_name, b":control"].concat())
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&[&serde_json::to_vec(message)?[..], b"\n"].concat())
}
