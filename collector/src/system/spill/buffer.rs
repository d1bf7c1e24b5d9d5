//! Bytes that are appended in batches and then read. They move to a file if they outgrow the budget.
//!
//! That file is written with system calls. They are faster than page faults, which matters while a
//! program is stopped, and they can fail.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut, MmapOptions};
use nix::errno::Errno;

use super::budget::Budget;
use super::disks::{self, Access, Disk, NoRoom};
use super::usage::page_size;
use super::{allocator, pager, regions};

/// A larger buffer gets huge pages.
const HUGE: usize = 16 << 20;

static WRITES: AtomicU32 = AtomicU32::new(0);

pub struct Buffer {
    /// Takes up memory only as far as it is written to. With a file, it has only the next batch.
    memory: MmapMut,
    file: Option<Spilled>,
    /// Of the bytes, wherever they are.
    start: *const u8,
    length: usize,
    capacity: usize,
    /// How many bytes may be in memory.
    limit: usize,
    /// How many it keeps there if it has a disk. If it may outgrow the limit, it leaves room for
    /// the blocks that follow, which are used more often.
    share: usize,
}

struct Spilled {
    file: File,
    disk: &'static Disk,
}

// SAFETY: `start` points to a mapping that the buffer owns.
unsafe impl Send for Buffer {}
// SAFETY: the bytes change only through `&mut self`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The longest batch.
    pub const BATCH: usize = allocator::LARGE;

    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let budget = (capacity > Self::BATCH).then(Budget::current).flatten();
        let limit = budget.map_or(capacity, |it| it.left_for_blocks().min(capacity));
        let share = if limit < capacity { limit / 3 } else { limit };
        let memory = anonymous(limit + Self::BATCH)?;
        Ok(Self { start: memory.as_ptr(), memory, file: None, length: 0, capacity, limit, share })
    }

    /// How many batches all buffers have written. One call of [`Self::keep`] may write many.
    pub fn writes() -> u32 {
        WRITES.load(Relaxed)
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many bytes it can hold without a file.
    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn is_on_disk(&self) -> bool {
        self.file.is_some()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: so many bytes have been written there.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    /// Has the kernel supply the pages for this part of an empty buffer, which is within its limit.
    pub fn populate(&mut self, range: Range<usize>) {
        self.memory[range].iter_mut().step_by(page_size()).for_each(|byte| *byte = 1);
    }

    /// Room for the next batch, which is not part of the buffer until [`Self::keep`].
    pub fn batch(&mut self, length: usize) -> &mut [u8] {
        let at = if self.is_on_disk() { 0 } else { self.length };
        &mut self.memory[at..][..length]
    }

    /// Appends so many bytes of the batch.
    pub fn keep(&mut self, length: usize) -> Result<()> {
        let end = self.length + length;
        assert!(end <= self.capacity);
        match &self.file {
            Some(file) => file.append(&self.memory[..length], self.length)?,
            None if end > self.share => match self.find_disk(end) {
                Ok(disk) => self.move_to_disk(disk, end)?,
                Err(_) if end <= self.limit => self.share = self.limit,
                Err(failure) => return Err(failure.into()),
            },
            None => {}
        }
        self.length = end;
        Ok(())
    }

    /// Much of the capacity may never be used, so one with room for `length` will do.
    fn find_disk(&self, length: usize) -> Result<&'static Disk, NoRoom> {
        let find = |bytes| disks::find(bytes, Access::Write);
        find(self.capacity).or_else(|failure| find(length).or(Err(failure)))
    }

    fn move_to_disk(&mut self, disk: &'static Disk, length: usize) -> Result<()> {
        let spilled = Spilled { file: disk.create().map_err(NoRoom::from)?, disk };
        let (batch, file) = (anonymous(Self::BATCH)?, spilled.file.try_clone()?);
        let start = regions::view(disk, file, self.capacity)?;
        pager::start();
        let memory = std::mem::replace(&mut self.memory, batch);
        (self.start, self.length) = (start, 0);
        let spilled = self.file.insert(spilled);
        let mut batches = memory[..length].chunks(Self::BATCH).enumerate();
        Ok(batches.try_for_each(|(index, bytes)| spilled.append(bytes, index * Self::BATCH))?)
    }

    /// Fills `range` with zeros. If the disk fails, so does the next `check`.
    pub fn erase(&mut self, range: Range<usize>) {
        assert!(range.end <= self.length);
        let Some(Spilled { file, .. }) = &self.file else { return self.memory[range].fill(0) };
        for at in range.clone().step_by(Self::BATCH) {
            let zeros = &mut self.memory[..Self::BATCH.min(range.end - at)];
            zeros.fill(0);
            if file.write_all_at(zeros, at as u64).is_err() {
                regions::note_fault(Errno::last());
            }
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_on_disk() {
            // SAFETY: the region is the buffer's own.
            unsafe { regions::remove(self.start.cast_mut()) };
        }
    }
}

impl Spilled {
    fn append(&self, bytes: &[u8], at: usize) -> Result<(), NoRoom> {
        self.disk.ensure_room(at, at + bytes.len())?;
        self.file.write_all_at(bytes, at as u64)?;
        WRITES.fetch_add(1, Relaxed);
        pager::trim();
        Ok(())
    }
}

fn anonymous(length: usize) -> Result<MmapMut> {
    let memory = MmapOptions::new().len(length).no_reserve_swap().map_anon();
    let memory = memory.context("the collector has no room for a copy of its memory")?;
    _ = memory.advise(Advice::DontDump);
    if length > HUGE {
        _ = memory.advise(Advice::HugePage);
    }
    Ok(memory)
}
