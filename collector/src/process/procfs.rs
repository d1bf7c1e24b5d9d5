//! What `/proc` shows of a process or thread. Paths under `/proc` are spelled here.
//!
//! An `id` is that of a process or of any thread. The program chooses its own names and arguments,
//! so they may hold any bytes.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use crate::system::files::is_same_file;

/// The kernel appends it to the path of a file that has lost its name.
pub const DELETED: &str = " (deleted)";

/// The id as nix takes it.
pub fn pid(id: u32) -> Pid {
    Pid::from_raw(id as i32)
}

/// An entry of a process, such as `exe` or `ns/net`.
pub fn path(id: u32, name: &str) -> PathBuf {
    format!("/proc/{id}/{name}").into()
}

/// An entry of whichever process opens the path.
pub fn own_path(name: &str) -> PathBuf {
    format!("/proc/self/{name}").into()
}

/// Leads to the file that the process itself finds at `file`, even under another root.
pub fn in_root(id: u32, file: impl AsRef<Path>) -> PathBuf {
    path(id, "root").join(file.as_ref().strip_prefix("/").unwrap_or(file.as_ref()))
}

pub fn read(id: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path(id, name)).ok()?).into_owned())
}

/// Whether the entry, such as `exe` or `ns/net`, leads to the same thing as ours does.
pub fn shares(id: u32, name: &str) -> bool {
    is_same_file(&path(id, name), &own_path(name))
}

pub fn executable(id: u32) -> Option<String> {
    let file = fs::read_link(path(id, "exe")).ok()?;
    Some(file.to_string_lossy().trim_end_matches(DELETED).to_owned())
}

/// The entries of a folder that are named by a number. They are read as they are asked for.
pub fn numbered(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn pids() -> impl Iterator<Item = u32> {
    numbered("/proc".as_ref())
}

/// The processes whose parent's pid passes `is_parent`.
pub fn children(is_parent: impl Fn(u32) -> bool) -> impl Iterator<Item = u32> {
    pids().filter(move |&pid| parent(pid).is_some_and(&is_parent))
}

/// 0 if the parent is outside our PID namespace.
pub fn parent(id: u32) -> Option<u32> {
    Some(Status::of(id)?.number("PPid") as u32)
}

pub fn thread_ids(pid: u32) -> Vec<u32> {
    numbered(&path(pid, "task")).collect()
}

/// A file of named fields, such as `status`. The default is the status of a thread that is gone.
#[derive(Default)]
pub struct Status(String);

impl Status {
    pub fn of(id: u32) -> Option<Self> {
        read(id, "status").map(Self)
    }

    pub fn own() -> Option<Self> {
        fs::read_to_string(own_path("status")).ok().map(Self)
    }

    pub fn of_descriptor(id: u32, descriptor: i32) -> Option<Self> {
        read(id, &format!("fdinfo/{descriptor}")).map(Self)
    }

    pub fn field(&self, name: &str) -> &str {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"));
        value.unwrap_or_default()
    }

    pub fn numbers(&self, name: &str) -> impl Iterator<Item = u64> {
        self.field(name).split_whitespace().map_while(|word| word.parse().ok())
    }

    /// The field's first number, or 0.
    pub fn number(&self, name: &str) -> u64 {
        self.numbers(name).next().unwrap_or(0)
    }

    pub fn state(&self) -> char {
        self.field("State").chars().next().unwrap_or('X')
    }

    /// Of this thread alone.
    pub fn is_alive(&self) -> bool {
        !"ZX".contains(self.state())
    }
}

/// The process behind a pidfd, by its id in our PID namespace. 0 if it has none there.
pub fn pid_of(pidfd: &impl AsRawFd) -> Option<u32> {
    let info = fs::read_to_string(own_path(&format!("fdinfo/{}", pidfd.as_raw_fd()))).ok()?;
    Status(info).field("Pid").parse().ok()
}

/// A main thread that has exited is a zombie while the others still run.
pub fn is_running(pid: u32) -> bool {
    Status::of(pid).is_some_and(|status| status.is_alive() || status.number("Threads") > 1)
}

/// By a signal, as after Ctrl-Z.
pub fn is_stopped(pid: u32) -> bool {
    Status::of(pid).is_some_and(|status| status.state() == 'T')
}

/// In clock ticks since the boot.
pub fn start_ticks(pid: u32) -> Option<u64> {
    stat(pid)?.get(19)?.parse().ok()
}

/// For how many clock ticks a thread has run outside the kernel.
pub fn user_ticks(id: u32) -> Option<u64> {
    stat(id)?.get(11)?.parse().ok()
}

/// How a process came to be.
pub struct Birth {
    pub parent: u32,
    /// It has not called `exec` since its `fork`.
    pub has_no_exec: bool,
    /// At least: the kernel gives the start in ticks of 10 ms.
    pub age: Duration,
}

impl Birth {
    pub fn of(pid: u32) -> Option<Self> {
        const PF_FORKNOEXEC: u64 = 0x40;
        let fields = stat(pid)?;
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let now = Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?);
        let age = now.saturating_sub(Duration::from_millis((number(19)? + 1) * 10));
        Some(Self { parent: number(1)? as u32, has_no_exec: number(6)? & PF_FORKNOEXEC != 0, age })
    }
}

/// A thread's state, and the processor that it last ran on.
pub fn state_and_processor(id: u32) -> Option<(char, usize)> {
    let fields = stat(id)?;
    Some((fields.first()?.chars().next()?, fields.get(36)?.parse().ok()?))
}

/// The wait status of a process that has ended and is not reaped yet.
pub fn zombie_status(pid: u32) -> Option<i32> {
    let fields = stat(pid).filter(|fields| fields.first().is_some_and(|state| state == "Z"))?;
    fields.get(49)?.parse().ok()
}

/// The fields of the `stat` file that follow the name.
fn stat(pid: u32) -> Option<Vec<String>> {
    // The file outside `task` sums up all threads, which takes longer the more there are.
    let text = read(pid, &format!("task/{pid}/stat"))?;
    Some(text.rsplit_once(')')?.1.split_whitespace().map(str::to_owned).collect())
}

/// The process that holds an exclusive `flock` on the file.
pub fn lock_holder(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, "WRITE", pid, id, ..] if id.ends_with(&inode) => pid.parse().ok(),
            _ => None,
        }
    })
}

/// The bytes that the machine can give out without swapping.
pub fn available_memory() -> Option<u64> {
    Some(number_in("/proc/meminfo".as_ref(), "MemAvailable:")? << 10)
}

pub fn free_swap() -> u64 {
    number_in("/proc/meminfo".as_ref(), "SwapFree:").unwrap_or(0) << 10
}

/// How far Yama restricts ptrace, from 0 (not at all) to 3.
pub fn ptrace_scope() -> u64 {
    number_in("/proc/sys/kernel/yama/ptrace_scope".as_ref(), "").unwrap_or(0)
}

/// The number on the file's line that starts with `name`.
pub(super) fn number_in(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
