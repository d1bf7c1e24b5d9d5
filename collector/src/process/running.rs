//! A running process, which `/proc` shows through any thread that is still alive.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use nix::libc;

use super::procfs::{self, Status, thread_ids};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
}

impl Process {
    /// A thread's id stands for its process.
    pub fn find(id: u32) -> Result<Self> {
        let status = Status::of(id).ok_or_else(|| anyhow!("there is no process {id}"))?;
        Ok(Self { pid: status.number("Tgid") as u32 })
    }

    /// A thread that is alive, which the main one need not be.
    pub fn live_thread(self) -> Option<(u32, Status)> {
        let alive = |id| Some((id, Status::of(id).filter(Status::is_alive)?));
        alive(self.pid).or_else(|| thread_ids(self.pid).into_iter().find_map(alive))
    }

    /// The id under which `/proc` still shows its memory and files.
    pub fn live_id(self) -> u32 {
        self.live_thread().map_or(self.pid, |(id, _)| id)
    }

    pub fn path(self, name: &str) -> PathBuf {
        procfs::path(self.live_id(), name)
    }

    pub fn command(self) -> Vec<String> {
        let words = procfs::read(self.live_id(), "cmdline").unwrap_or_default();
        // A program that has set its title leaves padding behind.
        words.trim_end_matches(['\0', ' ']).split('\0').map(str::to_owned).collect()
    }

    pub fn executable(self) -> String {
        procfs::executable(self.live_id()).unwrap_or_default()
    }

    /// Whether the entry, such as `exe` or `ns/net`, leads to the same thing as ours does.
    pub fn shares(self, name: &str) -> bool {
        procfs::shares(self.live_id(), name)
    }

    /// Its private memory that is not backed by a file, resident or swapped out.
    pub fn anonymous_bytes(self) -> u64 {
        let kibibytes = |status: Status| status.number("RssAnon") + status.number("VmSwap");
        self.live_thread().map_or(0, |(_, status)| kibibytes(status) << 10)
    }

    /// Whether it is a child of `vfork` that still runs in its parent's memory.
    pub fn shares_parents_memory(self) -> bool {
        const KCMP_VM: i32 = 1;
        let parent = procfs::parent(self.pid).unwrap_or(0);
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_kcmp, self.pid, parent, KCMP_VM, 0, 0) == 0 }
    }
}
