//! The memory for a copy, within what the collector can take before the kernel starts to kill.

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut, MmapOptions};

use super::progress::Progress;
use crate::process::cgroup::free_bytes;
use crate::process::page_size;

/// More than this gets huge pages, and is checked against the memory that is free.
const LARGE: usize = 16 << 20;

pub struct CopyBuffer {
    /// Takes up memory only as far as it is written to.
    pub bytes: MmapMut,
    /// How many of the bytes may be.
    pub limit: usize,
}

impl CopyBuffer {
    pub fn new(length: usize) -> Result<Self> {
        let bytes = MmapOptions::new().len(length).no_reserve_swap().map_anon();
        let bytes = bytes.context("the collector has no room for a copy of its memory")?;
        _ = bytes.advise(Advice::DontDump);
        let mut limit = usize::MAX;
        if length > LARGE {
            _ = bytes.advise(Advice::HugePage);
            // The nodes and edges need room too.
            limit = free_bytes().map_or(limit, |free| (free / 2) as usize);
        }
        Ok(Self { bytes, limit })
    }

    /// Has the kernel supply the first `length` bytes, if that many are allowed.
    pub fn fill(&mut self, length: usize, progress: &Progress) -> Result<()> {
        let length = if length <= self.limit { length } else { 0 };
        for (index, part) in self.bytes[..length].chunks_mut(LARGE).enumerate() {
            progress.report_share("making room", index * LARGE, length)?;
            part.iter_mut().step_by(page_size() as usize).for_each(|byte| *byte = 1);
        }
        Ok(())
    }
}
