//! Where each version has the fields of its structures.

use nix::libc::pthread_mutex_t;

use crate::allocators::mimalloc::page::PageFields;

/// An arena starts with a record of where its memory came from, and then has its subprocess.
pub const ARENA_SUBPROCESS: u64 = 24;

#[derive(Clone, Copy)]
pub struct Layout {
    pub version: Version,
    pub page: PageFields,
    /// Where a page's descriptor has the record of where its memory came from.
    pub origin: u64,
}

/// Each stands for the versions up to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// A heap belongs to one thread, and is no block.
    V3_0,
    /// Threads share a heap, and each has a part of it.
    V3_2,
    V3_4,
    /// Threads free each other's blocks in batches.
    V3_7,
}

const PLAIN: PageFields = PageFields {
    free: 8,
    used: 16,
    capacity: 18,
    local_free: 24,
    thread_free: 32,
    keys: None,
    heap: 64,
};
const WITH_KEYS: PageFields = PageFields { keys: Some(56), heap: 80, ..PLAIN };
/// Here the keys come last, so that nothing else depends on them.
const IN_3_7: PageFields = PageFields {
    free: 16,
    local_free: 24,
    used: 40,
    capacity: 56,
    thread_free: 64,
    heap: 80,
    keys: Some(128),
};

pub static LAYOUTS: [Layout; 7] = [
    Layout { version: Version::V3_2, page: PLAIN, origin: 96 },
    Layout { version: Version::V3_2, page: WITH_KEYS, origin: 112 },
    Layout { version: Version::V3_0, page: PLAIN, origin: 96 },
    Layout {
        version: Version::V3_0,
        page: PageFields { keys: Some(64), ..WITH_KEYS },
        origin: 112,
    },
    Layout { version: Version::V3_4, page: PLAIN, origin: 88 },
    Layout { version: Version::V3_4, page: WITH_KEYS, origin: 104 },
    Layout { version: Version::V3_7, page: IN_3_7, origin: 104 },
];

/// In 3.7, a subprocess has two locks before its part of a heap for mimalloc's own blocks.
pub const SUBPROCESS_OWN_PART: u64 = 1368 + 2 * size_of::<pthread_mutex_t>() as u64;

impl Version {
    /// Where an arena has its count of slices.
    pub fn arena_slices(self) -> u64 {
        match self {
            Self::V3_0 => 32,
            Self::V3_2 | Self::V3_4 => 40,
            Self::V3_7 => 48,
        }
    }

    /// Where a subprocess has its count of arenas, which their addresses follow.
    pub fn subprocess_arenas(self) -> u64 {
        if self == Self::V3_0 { 0 } else { 24 }
    }
}
