//! The memory that a process image shares with the collector: a sparse memfd with a [`Header`] and
//! then one ring per thread. Both sides map a ring only once it is in use.
//!
//! The program can write anywhere in it, so every field is an atomic for which any bits are valid.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};

use crate::event::MAX_EVENT_WORDS;
use crate::futex::{wake, wake_all};
use crate::mailbox::{ExecMessage, Mailbox, store_text};
use crate::permit::{self, SharedPermit};
use crate::ring::{self, CacheLine, Control, Ring};

/// A multiple of every page size.
pub const UNIT: usize = 64 << 10;
pub const MAX_RINGS: usize = 1 << 16;

/// Up to which index rings have which size in bytes. Later ones are smaller, which bounds what a
/// thousand busy threads cost.
const RING_TIERS: [(usize, usize); 3] = [(3, 4 << 20), (64, 512 << 10), (MAX_RINGS + 1, 64 << 10)];

const _: () = assert!(size_of::<Header>() <= UNIT && MAX_RINGS <= permit::MAX_RINGS);
#[cfg(not(loom))]
const _: () = assert!(size_of::<Control>() + MAX_EVENT_WORDS * 8 <= UNIT);

/// How many bytes to map for a ring: its words, and a unit for its control block and slack.
pub fn ring_length(index: usize) -> usize {
    UNIT + RING_TIERS.iter().find(|&&(end, _)| index < end).map_or(0, |&(_, size)| size)
}

pub fn ring_offset(index: usize) -> u64 {
    let (mut offset, mut start) = (UNIT, 0);
    for (end, size) in RING_TIERS {
        offset += (index.clamp(start, end) - start) * (UNIT + size);
        start = end;
    }
    offset as u64
}

/// # Safety
/// `start` is a mapping of `ring_length(index)` writable bytes that outlives `'a`.
pub unsafe fn ring_at<'a>(start: *const u8, index: usize) -> Ring<'a> {
    let capacity = (ring_length(index) - UNIT) / 8;
    // SAFETY: both lie in the mapping, are aligned, and hold only atomics.
    unsafe {
        let words = start.add(size_of::<Control>()).cast::<ring::AtomicU64>();
        Ring {
            control: &*start.cast(),
            words: std::slice::from_raw_parts(words, capacity + MAX_EVENT_WORDS),
            capacity: capacity as u64,
        }
    }
}

/// A mapping in which the library keeps copies of registers starts with this and its length, so
/// that a heap graph can leave it out.
pub const fn own_mark(address: u64) -> u64 {
    address ^ u64::from_le_bytes(*b"heaptrc\xff")
}

/// The recording mode: what the hooks do. Any other value means the same as `OFF`, once the library has started.
pub mod mode {
    pub const EXACT: u32 = 0x6874_0001;
    pub const SAMPLING: u32 = 0x6874_0002;
    /// Nothing is recorded, but children are still followed.
    pub const PAUSED: u32 = 0x6874_0003;
    /// The next hook ends the pause, and connects anew for [`Header::next_session`](super::Header).
    pub const STARTING: u32 = 0x6874_0004;
    pub const OFF: u32 = 0x6874_0005;
}

/// Whether an exiting process waits while the collector measures how its resident memory is split.
pub mod split {
    pub const UNWANTED: u32 = 0;
    pub const WANTED: u32 = 1;
    pub const WAITING: u32 = 2;
    pub const DONE: u32 = 3;
}

/// Whether the collector stops a process with `ptrace` as its exit ends, for a last heap graph.
pub mod exit_stop {
    pub const UNASKED: u32 = 0;
    /// The process waits for the answer.
    pub const ASKED: u32 = 1;
    pub const ARRANGED: u32 = 2;
    pub const DECLINED: u32 = 3;
    /// It is wanted, but the process could not ask, or got no answer in time.
    pub const MISSED: u32 = 4;
}

#[repr(C)]
pub struct Header {
    /// One of [`mode`]. The collector may change it at any time.
    pub mode: CacheLine<AtomicU32>,
    pub permit: CacheLine<SharedPermit>,
    /// The counter of [`Clock::Monotonic`](crate::clock::Clock).
    pub last_stamp: CacheLine<AtomicU64>,
    /// How many rings are in use.
    pub rings: AtomicU32,
    /// The wake-up futex: the program increments it when the collector should read the rings soon.
    pub wakeup: AtomicU32,
    /// The collector increments it as it works, so that a waiting thread can tell slow from stuck.
    pub heartbeat: AtomicU32,
    /// The collector's pid if the program can see it, else 0.
    pub collector: AtomicI32,
    /// Events dropped by threads that had no ring to count them in.
    pub lost: AtomicU64,
    /// When the process began to exit, or 0.
    pub exit_stamp: AtomicU64,
    /// A futex: one of [`exit_stop`].
    pub exit_stop: AtomicU32,
    /// Where the library has the code that finishes a system call after a stop, or 0.
    pub resume_code: AtomicU64,
    /// Where the library has its [log of mappings](crate::mapping_log).
    pub mapping_log: AtomicU64,
    /// Not 0 once the collector has seen that no seccomp filter forbids `process_vm_readv`.
    pub may_copy: AtomicU32,
    /// A futex: one of [`split`].
    pub split: AtomicU32,
    /// A futex: counts the program's own snapshots for which resident memory has been measured.
    pub snapshots_measured: AtomicU32,
    /// Not 0 if the process was started paused, and so pauses again when a recording ends.
    pub pauses_at_end: AtomicU32,
    /// 0, or why a module is [`Unpatched`](crate::patch::Unpatched).
    pub unpatched: AtomicU8,
    next_session: [AtomicU8; 256],
    pub mailbox: Mailbox,
}

impl Header {
    pub fn want_split(&self) {
        let change = |old| (old == split::UNWANTED).then_some(split::WANTED);
        _ = self.split.fetch_update(Relaxed, Relaxed, change);
    }

    pub fn is_split_wanted(&self) -> bool {
        self.split.load(Relaxed) == split::WANTED
    }

    /// Pairs with the program's exchange, which follows its last event.
    pub fn awaits_split(&self) -> bool {
        self.split.load(Acquire) == split::WAITING
    }

    pub fn finish_split(&self) {
        self.split.store(split::DONE, Relaxed);
        wake(&self.split);
    }

    pub fn asks_for_exit_stop(&self) -> bool {
        self.exit_stop.load(Relaxed) == exit_stop::ASKED
    }

    /// An answer that comes late still counts, as the exit may yet be stopped.
    pub fn answer_exit_stop(&self, answer: u32) {
        self.exit_stop.store(answer, Relaxed);
        wake_all(&self.exit_stop);
    }

    pub fn finish_snapshot(&self) {
        self.snapshots_measured.fetch_add(1, Relaxed);
        wake(&self.snapshots_measured);
    }

    pub fn wake_collector(&self) {
        self.wakeup.fetch_add(1, Release);
        wake(&self.wakeup);
    }

    /// Asks a paused process to record for the session that `text` describes.
    pub fn start_recording(&self, text: &[u8]) {
        store_text(&self.next_session, text);
        // Pairs with the fence in `next_session`.
        _ = self.mode.0.compare_exchange(mode::PAUSED, mode::STARTING, Release, Relaxed);
    }

    /// Once the mode has been seen to be [`mode::STARTING`].
    pub fn next_session<'a>(&self, buffer: &'a mut [u8; 256]) -> &'a [u8] {
        std::sync::atomic::fence(Acquire);
        *buffer = self.next_session.each_ref().map(|cell| cell.load(Relaxed));
        buffer.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Leaves a message for the collector, and returns whether there was room. It may announce a
    /// child, whose events coarse stamps would put out of order with this process's.
    pub fn post(&self, message: ExecMessage, program: &[u8]) -> bool {
        self.permit.0.forbid();
        self.mailbox.post(message, program)
    }
}
