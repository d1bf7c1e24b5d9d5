//! A running process, as `/proc` shows it.

use std::fs;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::process::procfs::DELETED;
use crate::process::procfs::{Status, children, thread_ids};
use crate::system::files::is_same_file;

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

    pub fn threads(self) -> Vec<u32> {
        thread_ids(self.pid)
    }

    /// A thread that is alive, which the main one need not be.
    pub fn live_thread(self) -> Option<(u32, Status)> {
        let alive = |id| Some((id, Status::of(id).filter(Status::is_alive)?));
        alive(self.pid).or_else(|| self.threads().into_iter().find_map(alive))
    }

    /// The id under which `/proc` still shows its memory and files.
    pub fn live_id(self) -> u32 {
        self.live_thread().map_or(self.pid, |(id, _)| id)
    }

    pub fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.live_id()).into()
    }

    pub fn command(self) -> Vec<String> {
        let words = fs::read(self.path("cmdline")).unwrap_or_default();
        let words = String::from_utf8_lossy(&words);
        // A program that has set its title leaves padding behind.
        words.trim_end_matches(['\0', ' ']).split('\0').map(str::to_owned).collect()
    }

    pub fn executable(self) -> String {
        let path = fs::read_link(self.path("exe")).unwrap_or_default();
        path.to_string_lossy().trim_end_matches(DELETED).to_owned()
    }

    /// Whether the entry, such as `exe` or `ns/net`, leads to the same thing as ours does.
    pub fn shares(self, name: &str) -> bool {
        is_same_file(&self.path(name), &Path::new("/proc/self").join(name))
    }

    /// The children of any of `parents`.
    pub fn children_of(parents: &[Self]) -> Vec<Self> {
        children(|pid| parents.contains(&Self { pid })).map(|pid| Self { pid }).collect()
    }
}
