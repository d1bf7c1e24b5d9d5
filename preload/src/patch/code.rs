//! Writes to pages of code, in which no thread is running.

use std::ffi::c_void;

use heaptrace_shared::fd::Fd;
use heaptrace_shared::seccomp::OPEN_TO_CHANGE;
use rustix::mm::{MprotectFlags, mprotect};

use crate::sys;

/// Writes as a debugger does, so that no page is ever writable and executable. systemd and SELinux
/// often forbid that. Only a process without `/proc`, or one that may not dump, changes its pages.
pub struct CodeWriter {
    memory: Option<Fd>,
    may_protect: bool,
}

impl CodeWriter {
    pub fn new(may_protect: bool) -> Self {
        Self { memory: sys::open(c"/proc/self/mem", OPEN_TO_CHANGE), may_protect }
    }

    /// # Safety
    /// `address` is in readable and executable pages, which still hold valid code afterwards.
    pub unsafe fn write(&self, address: usize, bytes: &[u8]) -> bool {
        let through = |file| rustix::io::pwrite(file, bytes, address as u64) == Ok(bytes.len());
        if self.memory.as_ref().is_some_and(through) {
            return true;
        }
        let start = address & !(sys::page_size() - 1);
        let (pages, length) = (start as *mut c_void, address + bytes.len() - start);
        let usual = MprotectFlags::READ | MprotectFlags::EXEC;
        // SAFETY: the pages lose no right, and end up as they were.
        unsafe {
            if !self.may_protect || mprotect(pages, length, usual | MprotectFlags::WRITE).is_err() {
                return false;
            }
            (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            _ = mprotect(pages, length, usual);
        }
        true
    }
}
