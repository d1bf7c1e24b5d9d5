//! Which system calls a thread's seccomp filters let through.
//!
//! A process under a filter, as in a container, can read none. But heaptrace makes the same calls
//! itself as it makes in the program, so the filters that both have inherited are known to pass them.

use std::io;
use std::sync::LazyLock;

use heaptrace_shared::seccomp::{Call, Verdict, verdict};
use nix::libc::{self, sock_filter};

use super::client::Tracer;
use super::protocol::Job;
use crate::process::memory::LiveMemory;
use crate::process::procfs::{self, Status, thread_ids};

const PTRACE_SECCOMP_GET_FILTER: u32 = 0x420c;

pub enum Sandbox {
    Filters(Vec<Vec<sock_filter>>),
    /// Only root can read filters, and only from outside any sandbox.
    Unknown,
}

impl Sandbox {
    /// For a thread that was started with heaptrace, or has been attached to.
    pub fn of(tid: u32) -> Self {
        if has_only_our_filters(tid) { Self::Filters(Vec::new()) } else { Self::read(tid) }
    }

    /// `tid` is stopped.
    pub fn read(tid: u32) -> Self {
        let mut filters = Vec::new();
        loop {
            let nothing = sock_filter { code: 0, jt: 0, jf: 0, k: 0 };
            let mut filter = vec![nothing; libc::BPF_MAXINSNS as usize];
            // SAFETY: no filter is longer than the buffer.
            let length = unsafe {
                libc::ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filters.len(), filter.as_mut_ptr())
            };
            match usize::try_from(length).map_err(|_| io::Error::last_os_error().kind()) {
                Ok(length) => filter.truncate(length),
                Err(io::ErrorKind::NotFound) => return Self::Filters(filters),
                Err(_) => return Self::Unknown,
            }
            filters.push(filter);
        }
    }

    pub fn verdict(&self, call: &Call) -> Verdict {
        match self {
            Self::Filters(all) => {
                all.iter().map(|it| verdict(it, call)).fold(Verdict::Passes, Ord::max)
            }
            Self::Unknown => Verdict::MayKill,
        }
    }

    pub fn passes(&self, calls: &[Call]) -> bool {
        calls.iter().all(|call| self.verdict(call) == Verdict::Passes)
    }
}

/// Linux tells the number since 5.9.
fn filter_count(id: u32) -> u64 {
    Status::of(id).unwrap_or_default().number("Seccomp_filters")
}

fn has_filter(id: u32) -> bool {
    Status::of(id).unwrap_or_default().number("Seccomp") != 0
}

/// Whether a thread that was started with heaptrace has added no filter of its own.
fn has_only_our_filters(tid: u32) -> bool {
    !has_filter(tid)
        || ((1..=filter_count(std::process::id())).contains(&filter_count(tid))
            && ["ns/pid", "ns/mnt"].into_iter().all(|name| procfs::shares(tid, name)))
}

/// The same for a thread that we did not start, where the number of filters proves nothing. They are
/// the same as ours if a common ancestor, or the container's first process, has that many.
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
    let may_copy = |tid| !has_filter(tid) || (has_only_our_filters(tid) && *WE_MAY);
    thread_ids(pid).into_iter().all(may_copy)
}

/// The tracer's part of that.
pub fn try_copy() -> bool {
    let byte = 1u8;
    LiveMemory(std::process::id()).read_some(&raw const byte as u64, &mut [0]) == Ok(1)
}
