//! Notices a `fork` without a system call, by words that the kernel zeroes in the child.
//!
//! One of them is the epoch. Each thread compares it with its own copy at every event, and takes the
//! slow path if they differ. So a new epoch is also the way to tell all threads of any other change.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustix::mm::{Advice, madvise};

use super::arch::Pages;
use super::calls::pid;

pub(super) struct Wiped {
    /// Of the critical section. The thread that held it does not exist in the child.
    pub lock: AtomicU32,
    /// Odd, or 0 until the library has started in this process.
    epoch: AtomicU32,
    pid: AtomicU32,
}

// SAFETY: it holds only atomics.
pub(super) static WIPED: Pages<Wiped> = unsafe { std::mem::zeroed() };

/// Never the epoch of the process.
pub const STALE_EPOCH: u32 = 2;

/// False if the kernel is too old for it.
pub fn wipe_on_fork() -> bool {
    let start = (&raw const WIPED).cast_mut().cast();
    // SAFETY: the pages are ours alone, and zeros are valid in them.
    unsafe { madvise(start, size_of_val(&WIPED), Advice::LinuxWipeOnFork) }.is_ok()
}

/// For a forked child: an emulator may accept the advice to wipe, and ignore it.
pub fn wipe_now() {
    WIPED.0.lock.store(0, Relaxed);
    WIPED.0.epoch.store(0, Relaxed);
}

/// Runs the library's `setup` for the calling process, and then lets its threads record.
pub fn first_epoch(setup: impl FnOnce()) {
    WIPED.0.pid.store(pid(), Relaxed);
    setup();
    WIPED.0.epoch.store(1, Release);
}

#[inline(always)]
pub fn epoch() -> u32 {
    WIPED.0.epoch.load(Acquire)
}

/// Makes every thread take the slow path at its next event.
pub fn next_epoch() {
    let next = |epoch: u32| (epoch != 0).then(|| epoch.wrapping_add(2));
    _ = WIPED.0.epoch.fetch_update(Release, Relaxed, next);
}

/// The pid of the process whose memory this is.
pub fn owner_pid() -> u32 {
    WIPED.0.pid.load(Relaxed)
}

/// False in a `vfork` child, which runs in its parent's memory.
pub fn owns_memory() -> bool {
    owner_pid() == pid()
}
