//! The memory that a process image shares with the collector: a sparse memfd with a [`Header`] and
//! then one ring per thread. Both sides map a ring only once it is in use.
//!
//! The program can write anywhere in it, so every field is an atomic for which any bits are valid.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use rustix::thread::futex;

use crate::event::MAX_EVENT_WORDS;
use crate::program::Obstacle;
use crate::ring::{self, Control, Line, Ring};
use crate::solo::Solo;

/// A multiple of every page size.
pub const UNIT: usize = 64 << 10;
pub const MAX_RINGS: usize = 1 << 16;

/// Up to which index rings have which size in bytes. Later ones are smaller, which bounds what a
/// thousand busy threads cost.
const RING_TIERS: [(usize, usize); 3] = [(3, 4 << 20), (64, 512 << 10), (MAX_RINGS + 1, 64 << 10)];

const _: () = assert!(size_of::<Header>() <= UNIT);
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

/// What the hooks do. Any other value means the same as `OFF`, once the library has started.
pub mod gate {
    pub const EXACT: u32 = 0x6874_0001;
    pub const SAMPLING: u32 = 0x6874_0002;
    /// Nothing is recorded, but children are still followed.
    pub const PAUSED: u32 = 0x6874_0003;
    /// The next hook ends the pause, and connects anew for [`Header::next_session`](super::Header).
    pub const WAKING: u32 = 0x6874_0004;
    pub const OFF: u32 = 0x6874_0005;
}

/// Whether the collector measures a process's resident memory at its exit.
pub mod split {
    pub const UNWANTED: u32 = 0;
    pub const WANTED: u32 = 1;
    pub const WAITING: u32 = 2;
    pub const DONE: u32 = 3;
}

/// Whether the collector stops a process from outside as its exit ends.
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
    /// One of [`gate`]. The collector may change it at any time.
    pub gate: Line<AtomicU32>,
    pub solo: Line<Solo>,
    /// The counter of [`Clock::Monotonic`](crate::clock::Clock).
    pub last_stamp: Line<AtomicU64>,
    /// How many rings are in use.
    pub rings: AtomicU32,
    /// A futex that the program raises when the collector should come soon.
    pub bell: AtomicU32,
    /// Raised by the collector as it works.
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
    /// Not 0 once the collector has seen that no seccomp filter forbids `process_vm_readv`.
    pub may_copy: AtomicU32,
    /// A futex: one of [`split`].
    pub split: AtomicU32,
    /// A futex: raised once resident memory has been measured for a snapshot of the program's own.
    pub snapshots_measured: AtomicU32,
    /// Not 0 if the process belongs to a collector on standby, and so pauses when a recording ends.
    pub on_standby: AtomicU32,
    next_session: [AtomicU8; 256],
    /// Not 0 if the mailbox may hold a letter.
    has_mail: AtomicU32,
    /// Not 0 if news of a program that can't be traced found no room.
    overflowed: AtomicU32,
    mailbox: [Letter; OBSTACLE_LETTERS.end],
}

// Where in the mailbox news may go, so that the usual kind can't crowd out the others. Failures are
// read first, so none is seen before the news that it takes back.
const FAILURE_LETTERS: Range<usize> = 0..128;
const PLAIN_LETTERS: Range<usize> = 128..192;
const OBSTACLE_LETTERS: Range<usize> = 128..224;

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

    pub fn ring_bell(&self) {
        self.bell.fetch_add(1, Release);
        wake(&self.bell);
    }

    /// Asks a paused process to record for the session that `text` describes.
    pub fn wake_for(&self, text: &[u8]) {
        for (cell, &byte) in self.next_session.iter().zip(text.iter().chain(&[0])) {
            cell.store(byte, Relaxed);
        }
        // Pairs with the fence in `next_session`.
        _ = self.gate.0.compare_exchange(gate::PAUSED, gate::WAKING, Release, Relaxed);
    }

    /// Once the gate has been seen to be [`gate::WAKING`].
    pub fn next_session<'a>(&self, buffer: &'a mut [u8; 256]) -> &'a [u8] {
        std::sync::atomic::fence(Acquire);
        *buffer = self.next_session.each_ref().map(|cell| cell.load(Relaxed));
        buffer.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Leaves news for the collector. Any thread may, and so may a `vfork` child. Returns whether
    /// there was room.
    pub fn post(&self, news: ExecNews, program: &[u8]) -> bool {
        self.solo.0.forbid();
        let claim = |letter: &&Letter| {
            letter.state.compare_exchange(Letter::FREE, Letter::OPEN, Acquire, Relaxed).is_ok()
        };
        let places = match news {
            ExecNews { failed: true, .. } => FAILURE_LETTERS,
            ExecNews { obstacle: None, .. } => PLAIN_LETTERS,
            _ => OBSTACLE_LETTERS,
        };
        let Some(letter) = self.mailbox[places].iter().find(claim) else {
            self.overflowed.fetch_or(news.obstacle.is_some().into(), Relaxed);
            return false;
        };
        letter.stamp.store(news.stamp, Relaxed);
        letter.pid.store(news.pid, Relaxed);
        letter.failed.store(news.failed.into(), Relaxed);
        letter.obstacle.store(news.obstacle.map_or(0, |obstacle| obstacle as u8), Relaxed);
        let end = &program[program.len().saturating_sub(letter.program.len())..];
        for (cell, &byte) in letter.program.iter().zip(end.iter().chain(&[0])) {
            cell.store(byte, Relaxed);
        }
        // Pairs with the load in `take_news`.
        letter.state.store(Letter::SEALED, Release);
        self.has_mail.fetch_or(1, Release);
        true
    }

    /// Whether a program that can't be traced has gone unnamed since the last call.
    pub fn take_overflow(&self) -> bool {
        self.overflowed.load(Relaxed) != 0 && self.overflowed.swap(0, Relaxed) != 0
    }

    /// Empties the mailbox, in no particular order.
    pub fn take_news(&self, mut take: impl FnMut(ExecNews, &mut dyn Iterator<Item = u8>)) {
        if self.has_mail.load(Relaxed) == 0 || self.has_mail.swap(0, Acquire) == 0 {
            return;
        }
        for letter in self.mailbox.iter().filter(|it| it.state.load(Acquire) == Letter::SEALED) {
            let news = ExecNews {
                stamp: letter.stamp.load(Relaxed),
                pid: letter.pid.load(Relaxed),
                failed: letter.failed.load(Relaxed) != 0,
                obstacle: Obstacle::from_byte(letter.obstacle.load(Relaxed)),
            };
            let bytes = letter.program.iter().map(|byte| byte.load(Relaxed));
            take(news, &mut bytes.take_while(|&byte| byte != 0));
            // Pairs with the exchange in `post`.
            letter.state.store(Letter::FREE, Release);
        }
    }
}

/// A process is starting a program, which will connect by itself if it can.
#[derive(Clone, Copy, Debug)]
pub struct ExecNews {
    /// Taken before the call.
    pub stamp: u64,
    /// As the process itself sees it.
    pub pid: u32,
    /// Takes back the news with the same stamp.
    pub failed: bool,
    pub obstacle: Option<Obstacle>,
}

#[repr(C)]
struct Letter {
    stamp: AtomicU64,
    state: AtomicU32,
    pid: AtomicU32,
    failed: AtomicU8,
    obstacle: AtomicU8,
    /// The end of its path.
    program: [AtomicU8; 102],
}

impl Letter {
    const FREE: u32 = 0;
    const OPEN: u32 = 1;
    const SEALED: u32 = 2;
}

/// Sleeps while a futex holds `value`. It may return early.
pub fn wait(word: &AtomicU32, value: u32, timeout: Option<Duration>) {
    let timeout = timeout.and_then(|timeout| futex::Timespec::try_from(timeout).ok());
    _ = futex::wait(word, futex::Flags::empty(), value, timeout.as_ref());
}

pub fn wake(word: &AtomicU32) {
    _ = futex::wake(word, futex::Flags::empty(), 1);
}

fn wake_all(word: &AtomicU32) {
    _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}
