//! Which system calls a stopped thread's seccomp filters let through.

use std::io;

use heaptrace_shared::seccomp::{Call, Verdict, verdict};
use nix::libc::{self, sock_filter};

use super::inherited::has_only_our_filters;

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
