//! From a pid to its collector's sockets, by way of the name of the memory that they share.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::thread;

use anyhow::{Result, anyhow};
use heaptrace_shared::program::{self, Obstacle};
use nix::sched::{CloneFlags, setns};

use crate::process::maps::mappings;
use crate::process::procfs::{self, children, thread_ids};

/// The names of the sessions whose memory the process maps.
pub fn sessions(pid: u32) -> Result<Vec<String>> {
    let mut maps = mappings(pid).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("there is no process {pid}"),
        ErrorKind::PermissionDenied => {
            anyhow!("no permission to look at process {pid}; try as its user or as root")
        }
        _ => anyhow!("can't look at process {pid}: {error}"),
    })?;
    // Once the main thread has ended, only the others show them.
    if maps.is_empty() {
        let mut all = thread_ids(pid).into_iter().filter_map(|id| mappings(id).ok());
        maps = all.find(|maps| !maps.is_empty()).unwrap_or_default();
    }
    let mut sessions: Vec<String> = (maps.iter())
        .filter_map(|mapping| mapping.name.strip_prefix("/memfd:")?.split(' ').next())
        .filter(|name| name.starts_with("heaptrace:"))
        .map(str::to_owned)
        .collect();
    sessions.dedup();
    Ok(sessions)
}

/// The same, but `heaptrace run` stands for its collector, which is a child of it.
fn sessions_of_tree(pid: u32) -> Result<Vec<String>> {
    let own = sessions(pid)?;
    let executable = CString::new(procfs::path(pid, "exe").as_os_str().as_encoded_bytes())?;
    if !own.is_empty() || program::obstacle(&executable) != Some(Obstacle::Heaptrace) {
        return Ok(own);
    }
    Ok(children(|parent| parent == pid)
        .flat_map(|child| sessions(child).unwrap_or_default())
        .collect())
}

/// The first connection that can be made, given the name of one of the process's sessions.
pub fn reach<T: Send>(
    pid: u32,
    connect: impl Fn(&[u8]) -> io::Result<T> + Sync,
) -> Result<Option<T>> {
    let sessions = sessions_of_tree(pid)?;
    let connect = || sessions.iter().find_map(|name| connect(name.as_bytes()).ok());
    // Abstract names belong to a network namespace, and the collector may be in the process's.
    let connect_inside = || {
        setns(File::open(procfs::path(pid, "ns/net")).ok()?, CloneFlags::CLONE_NEWNET).ok()?;
        connect()
    };
    Ok(connect().or_else(|| thread::scope(|scope| scope.spawn(connect_inside).join().ok()?)))
}
