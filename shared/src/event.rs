//! Events, as runs of 16-byte records in a ring.
//!
//! ```text
//! every event    stamp | kind << 56, address
//! long events    value | payload words, detail << 16
//!                payload, padded to a whole record
//! ```
//!
//! A stack travels as the difference from the thread's previous one: how many outer frames stay,
//! and the frames that follow them. So the program keeps no table of stacks, and none is ever
//! identified by a hash.

use std::sync::atomic::Ordering::Relaxed;

use crate::ring::{AtomicU64, Corrupt};

pub const MAX_DEPTH: usize = 2048;
pub const MAX_EVENT_WORDS: usize = long_words(MAX_DEPTH + 1);
pub const SHORT_WORDS: usize = 2;

const KIND_SHIFT: u32 = 56;
const ADDRESS_MASK: u64 = (1 << KIND_SHIFT) - 1;

/// Flags in a frame's return address: its code has no unwind table; it is in no module either.
pub const FRAME_FLAGS_SHIFT: u32 = 62;
pub const FRAME_GUESSED: u64 = 1 << FRAME_FLAGS_SHIFT;
pub const FRAME_GENERATED: u64 = 2 << FRAME_FLAGS_SHIFT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    // Short events.
    Free = 1,
    /// `realloc` is about to be called on the block. The thread's next event tells the outcome.
    ReallocBegin,
    ReallocFailed,
    /// The old block is gone, and there is no new one to record.
    ReallocFreed,
    /// The test mode found a fast stack to be wrong.
    WrongStack,

    // Long events.
    /// The value is the size, the detail a [`StackChange`], the payload the frames, outermost first.
    Allocate,
    /// The same, and the end of a `realloc`.
    Reallocate,
    /// The value is the id of the thread that now writes this ring, the payload its name.
    Thread,
    /// See [`ModuleEvent`].
    Module,
    /// An allocator frees a block of so many bytes, the value. The program may know it by an address
    /// further in, for the sake of alignment.
    FreeWithin,

    // Long events from the calls of `heaptrace.h`.
    /// Like `Allocate`, for a pool's block.
    PoolAllocate,
    /// The pools' blocks that start within so many bytes, the value, are freed.
    PoolFree,
    /// The value is the block's new address.
    PoolMove,
    /// The payload names the block's type.
    Type,
    /// The value is the offset of a weak reference in the block.
    Weak,
    /// The payload is its name.
    Snapshot,
    /// The value is 1 to pause and 0 to resume.
    Pause,

    // Long events for `--mmap`. The value is a length.
    /// Like `Allocate`, but the payload is the whole stack and then the address of `malloc`.
    Map,
    /// The addresses are about to be given up. `Unmapped` or `UnmapFailed` tells whether they were.
    UnmapBegin,
    /// Like `Map`, before that outcome: where `mremap` has put them.
    Remap,
    Unmapped,
    /// The last kind, as `from_byte` knows.
    UnmapFailed,
}

impl Kind {
    #[inline(always)]
    fn from_byte(byte: u8) -> Option<Self> {
        let is_kind = (Self::Free as u8..=Self::UnmapFailed as u8).contains(&byte);
        // SAFETY: the kinds are numbered without a gap.
        is_kind.then(|| unsafe { std::mem::transmute::<u8, Self>(byte) })
    }
}

/// Whether a stack reaches its outermost frame, or why it was truncated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEnd {
    Whole,
    MaxDepth,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackChange {
    /// How many outer frames of the thread's previous stack stay.
    pub keep: u16,
    /// Counts only if none stay.
    pub end: StackEnd,
}

impl StackChange {
    #[inline(always)]
    pub fn detail(self) -> u64 {
        u64::from(self.keep) | (self.end as u64) << 16
    }

    #[inline(always)]
    pub fn from_detail(detail: u64) -> Self {
        let end = match detail >> 16 {
            0 => StackEnd::Whole,
            1 => StackEnd::MaxDepth,
            _ => StackEnd::Unreadable,
        };
        Self { keep: detail as u16, end }
    }
}

/// An event without its stamp and its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    pub address: u64,
    /// 0 in a short event, as is `detail`.
    pub value: u64,
    pub detail: u64,
}

pub const fn long_words(payload: usize) -> usize {
    (5 + payload) & !1
}

impl Head {
    #[inline(always)]
    pub const fn short(kind: Kind, address: u64) -> Self {
        Self { kind, address, value: 0, detail: 0 }
    }

    #[inline(always)]
    pub fn write_short(self, stamp: u64, words: &[AtomicU64]) {
        words[1].store((self.kind as u64) << KIND_SHIFT | self.address & ADDRESS_MASK, Relaxed);
        words[0].store(stamp, Relaxed);
    }

    #[inline(always)]
    pub fn write_long(
        self,
        stamp: u64,
        payload: impl ExactSizeIterator<Item = u64>,
        words: &[AtomicU64],
    ) {
        words[3].store(payload.len() as u64 | self.detail << 16, Relaxed);
        words[2].store(self.value, Relaxed);
        self.write_short(stamp, words);
        for (word, value) in words[4..].iter().zip(payload) {
            word.store(value, Relaxed);
        }
    }
}

/// An event that has been read. Its payload is still in the ring.
pub struct Event<'a> {
    pub head: Head,
    pub payload: &'a [AtomicU64],
    /// Its length in the ring.
    pub words: usize,
}

impl<'a> Event<'a> {
    /// The stamp of the event that `words` start with, if there is one.
    #[inline(always)]
    pub fn stamp(words: &[AtomicU64]) -> Option<u64> {
        Some(words.first()?.load(Relaxed))
    }

    #[inline(always)]
    pub fn read(words: &'a [AtomicU64]) -> Result<Self, Corrupt> {
        let word = |index: usize| words.get(index).map(|word| word.load(Relaxed)).ok_or(Corrupt);
        let tagged = word(1)?;
        let kind = Kind::from_byte((tagged >> KIND_SHIFT) as u8).ok_or(Corrupt)?;
        let address = tagged & ADDRESS_MASK;
        if (kind as u8) < Kind::Allocate as u8 {
            return Ok(Self { head: Head::short(kind, address), payload: &[], words: SHORT_WORDS });
        }
        let counts = word(3)?;
        let length = usize::from(counts as u16);
        let whole = words.get(..long_words(length)).ok_or(Corrupt)?;
        Ok(Self {
            head: Head { kind, address, value: word(2)?, detail: counts >> 16 },
            payload: &whole[4..4 + length],
            words: whole.len(),
        })
    }

    pub fn payload_bytes(&self) -> impl Iterator<Item = u8> + use<'a> {
        self.payload.iter().flat_map(|word| word.load(Relaxed).to_le_bytes())
    }
}

/// Bytes as a payload, padded with zeros.
pub fn byte_payload(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    bytes
        .chunks(8)
        .map(|chunk| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
}

/// Tells a file from another at the same path, and from itself before a rewrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileStamp {
    pub inode: u64,
    length: u64,
    /// In nanoseconds.
    modified: u64,
}

impl FileStamp {
    pub const BYTES: usize = 24;

    pub fn new(status: &rustix::fs::Stat) -> Self {
        let seconds = (status.st_mtime as u64).wrapping_mul(1_000_000_000);
        let modified = seconds.wrapping_add(status.st_mtime_nsec);
        Self { inode: status.st_ino, length: status.st_size as u64, modified }
    }

    pub fn of(file: impl std::os::fd::AsFd) -> Option<Self> {
        let status = rustix::fs::statat(file, c"", rustix::fs::AtFlags::EMPTY_PATH);
        status.ok().as_ref().map(Self::new)
    }

    /// Zeros stand for none.
    pub fn to_bytes(stamp: Option<Self>) -> [u8; Self::BYTES] {
        let words = stamp.map_or([0; 3], |it| [it.inode, it.length, it.modified]);
        std::array::from_fn(|index| words[index / 8].to_le_bytes()[index % 8])
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let [inode, length, modified] =
            [0, 1, 2].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        (length != 0).then_some(Self { inode, length, modified })
    }
}

/// A segment of a module has shown up on a stack, and replaces any that it overlaps. The gaps
/// between segments are not the module's: the kernel may put other modules there.
///
/// The payload holds a [`FileStamp`], which is only set without a build id, the build id and the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleEvent {
    pub start: u64,
    pub length: u64,
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    pub build_id_length: u8,
    /// It is the library itself, whose frames are left out.
    pub own: bool,
}

impl ModuleEvent {
    pub fn head(self) -> Head {
        let detail = self.length << 9 | u64::from(self.own) << 8 | u64::from(self.build_id_length);
        Head { kind: Kind::Module, address: self.start, value: self.bias, detail }
    }

    pub fn from_head(head: Head) -> Self {
        Self {
            start: head.address,
            length: head.detail >> 9,
            bias: head.value,
            build_id_length: head.detail as u8,
            own: head.detail >> 8 & 1 == 1,
        }
    }
}
