//! The collector's end of the witness, a small process that outlives it under a memory limit.
//!
//! The witness only keeps the latest [`Briefing`], until their socket closes. A collector that ends
//! for any other reason than memory kills it first.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::process::cgroup::Members;
use crate::process::procfs::own_path;
use crate::process::tracer::send;
use crate::trace::Time;

/// A witness that takes no message for so long is given up.
const STALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
pub struct Briefing {
    /// The trace's time 0, on the monotonic clock.
    pub origin_nanos: u64,
    pub root: u32,
    pub members: Members,
    /// The cgroup's count of kills, all of which have been looked into.
    pub counted: Option<u64>,
    /// When the collector gave way, if it has.
    pub gave_way: Option<Time>,
    /// Whether a supervisor reads the witness's standard output.
    pub is_supervised: bool,
}

pub struct Witness {
    socket: UnixStream,
    /// `None` once it has taken over.
    process: Option<Child>,
}

impl Witness {
    pub fn start(trace: &Path, supervisor: Option<&UnixStream>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_write_timeout(Some(STALL_LIMIT))?;
        let output = supervisor.map(UnixStream::try_clone).transpose()?.map(OwnedFd::from);
        let mut command = Command::new(own_path("exe"));
        command.arg0("heaptrace").arg("witness").arg(trace).env_remove("LD_PRELOAD");
        command.process_group(0).stdin(OwnedFd::from(theirs)).stderr(Stdio::null());
        let process = command.stdout(output.map_or(Stdio::null(), Stdio::from)).spawn()?;
        Ok(Self { socket, process: Some(process) })
    }

    pub fn brief(&self, briefing: &Briefing) -> io::Result<()> {
        send(&self.socket, briefing)
    }

    pub fn hand_over(mut self) {
        self.process = None;
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
