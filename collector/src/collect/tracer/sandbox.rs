//! Which system calls a stopped thread's seccomp filters let through.

use std::io;
use std::path::Path;

use heaptrace_shared::seccomp::{Call, Verdict, verdict};
use libc::sock_filter;

use crate::system::files::is_same_file;
use crate::system::procfs::Status;

const PTRACE_SECCOMP_GET_FILTER: u32 = 0x420c;

pub enum Sandbox {
    Filters(Vec<Vec<sock_filter>>),
    /// Only root can read filters, and only from outside any sandbox.
    Unknown,
}

impl Sandbox {
    pub const NONE: Self = Self::Filters(Vec::new());

    /// Whether the thread has a filter that we do not have ourselves. It need not be stopped.
    ///
    /// Our own are those of a container or a service, under which we make the same calls.
    pub fn is_stricter_than_ours(tid: u32) -> bool {
        let [theirs, ours] = [tid, std::process::id()].map(|id| Status::of(id).unwrap_or_default());
        let is_beside_us = ["ns/pid", "ns/mnt"].iter().all(|name| {
            is_same_file(
                format!("/proc/{tid}/{name}").as_ref(),
                &Path::new("/proc/self").join(name),
            )
        });
        // Linux has told the number since 5.9.
        let is_inherited =
            (1..=ours.number("Seccomp_filters")).contains(&theirs.number("Seccomp_filters"));
        theirs.number("Seccomp") != 0 && !(is_beside_us && is_inherited)
    }

    pub fn of(tid: u32) -> Self {
        if !Self::is_stricter_than_ours(tid) {
            return Self::NONE;
        }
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
