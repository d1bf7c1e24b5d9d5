//! A request and its replies. They are lines of JSON, private to one version.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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
    Done(Done),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    /// As the collector sees the path.
    pub trace: PathBuf,
    /// The trace's device and inode. The path may mean another file to the caller.
    pub identity: Option<(u64, u64)>,
    pub snapshot: Option<Snapshot>,
}

pub fn address(session_name: &[u8]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name([session_name, b":control"].concat())
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&[&serde_json::to_vec(message)?[..], b"\n"].concat())
}
