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

/// Any number of `Progress`, and then one of the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Progress(String),
    Failed(String),
    /// What was asked for is in the trace.
    Done {
        trace: PathBuf,
        snapshot: Option<Snapshot>,
    },
}

fn address(session_name: &[u8]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name([session_name, b":control"].concat())
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&[&serde_json::to_vec(message)?[..], b"\n"].concat())
}
