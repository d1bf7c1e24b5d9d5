//! One file that is mapped as a block.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::libc::{self, MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED};
use nix::libc::{PROT_READ, PROT_WRITE};

use super::disks::Disk;

pub struct Region {
    pub start: usize,
    pub length: usize,
    pub file: File,
    pub disk: &'static Disk,
    /// Its disk has failed it, so what is written from then on stays in memory.
    pub is_private: bool,
}

impl Region {
    /// A region that is not writable shows what is written to its file.
    pub fn new(
        disk: &'static Disk,
        file: File,
        length: usize,
        is_writable: bool,
    ) -> nix::Result<Self> {
        let (protection, flags) = if is_writable {
            (PROT_READ | PROT_WRITE, MAP_SHARED)
        } else {
            (PROT_READ, MAP_PRIVATE)
        };
        // SAFETY: the kernel chooses the address.
        let start = unsafe { map(0, length, protection, flags, file.as_raw_fd()) }?;
        Ok(Self { start, length, file, disk, is_private: false })
    }

    pub fn set_read_ahead(&self, is_on: bool) {
        let advice = if is_on { libc::MADV_NORMAL } else { libc::MADV_RANDOM };
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(self.start as *mut _, self.length, advice) };
    }

    /// If the disk is full, the new part is memory.
    ///
    /// # Safety
    /// Nothing refers to the region.
    pub unsafe fn remap(&mut self, length: usize, is_disk_full: bool) -> nix::Result<()> {
        let old = self.start as *mut c_void;
        // SAFETY: the new mapping has the same contents as the old one, which is unmapped only then.
        self.start = unsafe {
            if is_disk_full {
                let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
                let start = map(0, length, PROT_READ | PROT_WRITE, flags, -1)?;
                self.map_privately(start)?;
                libc::munmap(old, self.length);
                start
            } else {
                Errno::result(libc::mremap(old, self.length, length, libc::MREMAP_MAYMOVE))?
                    as usize
            }
        };
        (self.length, self.is_private) = (length, is_disk_full);
        Ok(())
    }

    /// # Safety
    /// What is mapped at `start` may be replaced with the region's contents.
    pub unsafe fn map_privately(&self, start: usize) -> nix::Result<usize> {
        let flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
        // SAFETY: the caller promises that.
        unsafe { map(start, self.length, PROT_READ | PROT_WRITE, flags, self.file.as_raw_fd()) }
    }
}

/// # Safety
/// As for `mmap`.
unsafe fn map(
    at: usize,
    length: usize,
    protection: i32,
    flags: i32,
    fd: i32,
) -> nix::Result<usize> {
    // SAFETY: the caller promises that. The advice changes no contents.
    unsafe {
        let start = Errno::result(libc::mmap(at as *mut _, length, protection, flags, fd, 0))?;
        libc::madvise(start, length, libc::MADV_DONTDUMP);
        Ok(start as usize)
    }
}
