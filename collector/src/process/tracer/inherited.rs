//! Seccomp filters that a program has in common with heaptrace, such as a container's.
//!
//! A process under a filter can read none. But heaptrace makes the same calls under these as it makes
//! in the program, so they are known to pass.

use std::sync::LazyLock;

use super::client::Tracer;
use super::protocol::Job;
use crate::process::memory::LiveMemory;
use crate::process::procfs::{self, Status, thread_ids};

/// Linux has told the number since 5.9.
fn filter_count(id: u32) -> u64 {
    Status::of(id).unwrap_or_default().number("Seccomp_filters")
}

fn has_filter(id: u32) -> bool {
    Status::of(id).unwrap_or_default().number("Seccomp") != 0
}

/// Whether a thread that was started with heaptrace has added no filter of its own.
pub fn has_only_our_filters(tid: u32) -> bool {
    !has_filter(tid)
        || ((1..=filter_count(std::process::id())).contains(&filter_count(tid))
            && ["ns/pid", "ns/mnt"].into_iter().all(|name| procfs::shares(tid, name)))
}

/// The same for any thread, whose filters may be others than ours however many they are. They are
/// ours if an ancestor of both has as many, or the first process of the container.
pub fn surely_has_only_our_filters(tid: u32) -> bool {
    let ancestors = |id: u32| {
        let parent = |&id: &u32| procfs::parent(id).filter(|&it| it != 0);
        std::iter::successors(Some(id), parent).chain([1]).collect::<Vec<_>>()
    };
    let are_inherited = || {
        let ours = ancestors(std::process::id());
        let common = ancestors(tid).into_iter().find(|id| ours.contains(id));
        common.is_some_and(|id| filter_count(id) >= filter_count(tid))
    };
    !has_filter(tid) || (has_only_our_filters(tid) && are_inherited())
}

/// Whether the library may have the kernel copy the process's own memory.
pub fn may_copy_memory(pid: u32) -> bool {
    // Our filters may kill for that call, so a tracer tries it.
    static WE_MAY: LazyLock<bool> =
        LazyLock::new(|| Tracer::start().and_then(|it| it.ask(&Job::TryCopy)).unwrap_or(false));
    thread_ids(pid)
        .into_iter()
        .all(|tid| !has_filter(tid) || (has_only_our_filters(tid) && *WE_MAY))
}

/// The tracer's part of that.
pub fn try_copy() -> bool {
    let byte = 1u8;
    LiveMemory(std::process::id()).read_some(&raw const byte as u64, &mut [0]) == Ok(1)
}
