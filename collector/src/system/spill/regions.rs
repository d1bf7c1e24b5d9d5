//! The files that are mapped as blocks, and how many of their pages stay in memory.
//!
//! Those pages count against the control group that we share with the program. The kernel can drop
//! the clean ones, but it does not reliably wait for dirty ones to be written before it kills. So we
//! write them out ourselves, and drop all pages whenever they outgrow the budget.
//!
//! Signal handlers come here too. So nothing allocates or touches a region while the table is locked.

use std::cell::Cell;
use std::fs::File;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicUsize, compiler_fence};
use std::sync::{Mutex, PoisonError};

use nix::errno::Errno;
use nix::fcntl::posix_fallocate;
use nix::libc;

use super::disks::{Disk, NoRoom, drop_clean_pages};
use super::region::Region;
use super::usage::{Traffic, Usage};

const MOST_REGIONS: usize = 256;
/// It also bounds for how long a thread waits for the disk at a time.
const MOST_DIRTY: usize = 64 << 20;

struct Table {
    regions: [Option<Region>; MOST_REGIONS],
    /// Our mapped bytes, and those that we had read or made dirty, when the pages were last dropped.
    at_drop: (usize, usize),
    /// The bytes that we had made dirty when the pages were last written out.
    at_sync: usize,
    reads_ahead: bool,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    regions: [const { None }; MOST_REGIONS],
    at_drop: (0, 0),
    at_sync: 0,
    reads_ahead: true,
});
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// An `errno`, from the time that a disk has failed until the last region goes.
static FAULT: AtomicI32 = AtomicI32::new(0);

thread_local! {
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
}

pub fn exist() -> bool {
    COUNT.load(Relaxed) > 0
}

pub fn fault() -> Option<Errno> {
    Some(FAULT.load(Relaxed)).filter(|&it| it != 0).map(Errno::from_raw)
}

pub fn note_fault(errno: Errno) {
    FAULT.store(errno as i32, Relaxed);
}

/// A signal that interrupts `work` does nothing.
pub fn without_pager<T>(work: impl FnOnce() -> T) -> T {
    let was_busy = IS_BUSY.replace(true);
    compiler_fence(SeqCst);
    let result = work();
    compiler_fence(SeqCst);
    IS_BUSY.set(was_busy);
    result
}

fn with_table<T>(work: impl FnOnce(&mut Table) -> T) -> T {
    without_pager(|| work(&mut TABLE.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// A new block of zeros. Its room on the disk is taken now, so that writing to it can't fail.
pub fn allocate(disk: &'static Disk, length: usize) -> Result<*mut u8, NoRoom> {
    let file = disk.create()?;
    posix_fallocate(&file, 0, length as i64)?;
    add(disk, file, length, true)
}

/// A block that shows what is written to `file`. Only what has been written may be read.
pub fn view(disk: &'static Disk, file: File, length: usize) -> Result<*mut u8, NoRoom> {
    add(disk, file, length, false)
}

fn add(
    disk: &'static Disk,
    file: File,
    length: usize,
    is_writable: bool,
) -> Result<*mut u8, NoRoom> {
    with_table(|table| {
        let slot = table.regions.iter_mut().find(|it| it.is_none()).ok_or(Errno::EMFILE)?;
        let region = slot.insert(Region::new(disk, file, length, is_writable)?);
        region.set_read_ahead(table.reads_ahead);
        let start = region.start;
        if COUNT.fetch_add(1, Relaxed) == 0 {
            table.mark();
        }
        Ok(start as *mut u8)
    })
}

/// Whether a region starts here.
pub fn has(start: *mut u8) -> bool {
    // Few other blocks start with a page, so other threads rarely wait for the table.
    exist()
        && (start as usize).is_multiple_of(4096)
        && with_table(|table| table.slot(start).is_some())
}

/// # Safety
/// The region that starts here is not used any more.
pub unsafe fn remove(start: *mut u8) {
    let region = with_table(|table| table.slot(start)?.take());
    if let Some(region) = region {
        // SAFETY: the caller promises that.
        unsafe { libc::munmap(start.cast(), region.length) };
        if COUNT.fetch_sub(1, Relaxed) == 1 {
            FAULT.store(0, Relaxed);
        }
    }
}

/// Gives the region at `start` a new length, and returns its new start. If its file can't grow,
/// that is the failure, and the new part is memory. The start is `None` if nothing has changed.
///
/// # Safety
/// Nothing refers to the region.
pub unsafe fn resize(start: *mut u8, length: usize) -> (Option<*mut u8>, Option<NoRoom>) {
    let find = |table: &mut Table| table.slot(start)?.as_ref().map(|it| (it.disk, it.length));
    let Some((disk, old)) = with_table(find) else { return (None, None) };
    let mut failure = (length > old).then(|| disk.ensure_room(old, length).err()).flatten();
    let moved = with_table(|table| {
        let region = table.slot(start)?.as_mut().filter(|it| !it.is_private)?;
        if length > old && failure.is_none() {
            let grown = posix_fallocate(&region.file, old as i64, (length - old) as i64);
            failure = grown.err().map(NoRoom::from);
        }
        // SAFETY: the caller promises that the region may move.
        unsafe { region.remap(length, failure.is_some()) }.ok().map(|()| region.start as *mut u8)
    });
    (moved, failure)
}

/// After a write to `address` has failed, as on a full disk that never overwrites in place. Returns
/// whether it can be repeated.
pub fn make_private(address: usize) -> bool {
    with_table(|table| {
        let mut regions = table.regions.iter_mut().flatten().filter(|it| !it.is_private);
        let Some(region) = regions.find(|it| address.wrapping_sub(it.start) < it.length) else {
            return false;
        };
        note_fault(Errno::ENOSPC);
        region.is_private = true;
        // SAFETY: the addresses are the region's own.
        unsafe { region.map_privately(region.start) }.is_ok()
    })
}

pub fn reads_ahead() -> bool {
    with_table(|table| table.reads_ahead)
}

pub fn set_read_ahead(is_on: bool) {
    with_table(|table| {
        table.reads_ahead = is_on;
        table.regions.iter().flatten().for_each(|region| region.set_read_ahead(is_on));
    });
}

/// Whether this thread is in [`without_pager`].
pub fn is_busy() -> bool {
    IS_BUSY.get()
}

/// About how many bytes of the files are in memory.
pub fn cached_bytes() -> usize {
    if exist() { with_table(|table| table.cached(&Usage::now(), Traffic::now())) } else { 0 }
}

/// Writes pages out and drops them, if they take more than is `allowed`.
pub fn trim(allowed: impl Fn(&Usage) -> usize) {
    if is_busy() || !exist() {
        return;
    }
    with_table(|table| {
        let (usage, traffic) = (Usage::now(), Traffic::now());
        let is_over = table.cached(&usage, traffic) > allowed(&usage);
        if !is_over && traffic.dirtied.saturating_sub(table.at_sync) < MOST_DIRTY {
            return;
        }
        let regions = || table.regions.iter().flatten().filter(|it| !it.is_private);
        for region in regions().filter(|_| is_over) {
            // SAFETY: the file has all that was written to this mapping.
            unsafe { libc::madvise(region.start as *mut _, region.length, libc::MADV_DONTNEED) };
            drop_clean_pages(&region.file);
        }
        for region in regions() {
            // Unlike `sync_file_range`, this gets through an overlay.
            _ = nix::unistd::fdatasync(&region.file).map_err(note_fault);
            if is_over {
                drop_clean_pages(&region.file);
            }
        }
        table.at_sync = traffic.dirtied;
        if is_over {
            table.mark();
        }
    });
}

impl Table {
    fn slot(&mut self, start: *mut u8) -> Option<&mut Option<Region>> {
        self.regions.iter_mut().find(|it| it.as_ref().is_some_and(|it| it.start == start as usize))
    }

    fn mark(&mut self) {
        let Traffic { read, dirtied } = Traffic::now();
        (self.at_drop, self.at_sync) = ((Usage::now().mapped, read + dirtied), dirtied);
    }

    /// Pages that were read ahead are not mapped, and some file systems count no traffic.
    fn cached(&self, usage: &Usage, traffic: Traffic) -> usize {
        let moved = (traffic.read + traffic.dirtied).saturating_sub(self.at_drop.1);
        let size = self.regions.iter().flatten().map(|it| it.length).sum();
        usage.mapped.saturating_sub(self.at_drop.0).max(moved).min(size)
    }
}
