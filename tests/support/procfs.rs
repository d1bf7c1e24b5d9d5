//! What `/proc` says of a process or a thread. It is read here without the collector's code, so
//! that a fault in that can't hide itself.

use std::fmt::Display;
use std::fs;

/// The text of `/proc/PID/NAME`.
#[track_caller]
pub fn proc_file(pid: impl Display, name: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap()
}

/// That text for each thread of a process.
pub fn thread_files(pid: impl Display, name: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads.flat_map(move |thread| fs::read_to_string(thread.path().join(name)))
}

/// A field of `/proc/PID/status`.
#[track_caller]
pub fn status(pid: impl Display, field: &str) -> String {
    let status = proc_file(pid, "status");
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap()[1..].trim().to_owned()
}

#[track_caller]
pub fn is_stopped(pid: impl Display) -> bool {
    status(pid, "State").starts_with('T')
}

/// Whether a process is gone, or is a zombie.
pub fn has_ended(pid: impl Display) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// The children of the main thread.
#[track_caller]
pub fn children(pid: u32) -> Vec<u32> {
    let list = proc_file(pid, &format!("task/{pid}/children"));
    list.split_whitespace().map(|child| child.parse().unwrap()).collect()
}
