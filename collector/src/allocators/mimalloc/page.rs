//! A page: blocks of one size, and the lists of those that are free.

use std::ops::Range;

use crate::process::Memory;

/// Where a descriptor has the fields that all versions share.
#[derive(Clone, Copy)]
pub struct PageFields {
    /// `reserved` follows it.
    pub capacity: u64,
    pub used: u64,
    pub free: u64,
    pub local_free: u64,
    pub thread_free: u64,
    pub heap: u64,
    /// Only in secure and debug builds.
    pub keys: Option<u64>,
}

/// A structure that has been read.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub address: u64,
    pub words: &'a [u64],
}

impl Fields<'_> {
    /// What was not read is zero.
    pub fn word(self, offset: u64) -> u64 {
        self.words.get(offset as usize / 8).map_or(0, |word| word >> (offset % 8 * 8))
    }

    pub fn u32(self, offset: u64) -> u64 {
        self.word(offset) & 0xffff_ffff
    }

    pub fn u16(self, offset: u64) -> u64 {
        self.word(offset) & 0xffff
    }
}

/// How a free block names the next one in its list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    Plain,
    /// `end` stands for the end of the list.
    Rotated {
        keys: [u64; 2],
        end: u64,
    },
    /// The distance to it, under a key. In 3.7.
    Relative {
        key: u64,
    },
}

impl Links {
    /// The block after `block`, whose first word is `link`. Zero at the end.
    pub fn decode(self, block: u64, link: u64) -> u64 {
        match self {
            Self::Plain => link,
            Self::Rotated { keys: [first, second], end } => {
                let next = link.wrapping_sub(first).rotate_right(first as u32) ^ second;
                if next == end { 0 } else { next }
            }
            Self::Relative { key } => match (link ^ key.rotate_left(32)) as i32 {
                -1 => 0,
                distance => block.wrapping_add_signed(distance.into()),
            },
        }
    }
}

/// Its `reserved` blocks are known to lie in the address space.
#[derive(PartialEq, Eq)]
pub struct Page {
    pub descriptor: u64,
    pub heap: u64,
    pub start: u64,
    pub block_size: u64,
    /// How many blocks it has room for, and how many of those it has put to use so far.
    pub reserved: u64,
    pub capacity: u64,
    /// It counts the blocks that other threads have freed too.
    used: u64,
    /// The heads of the two lists that only its own thread changes.
    local_lists: [u64; 2],
    /// The heads of the lists of what other threads have freed.
    pub remote_lists: Vec<u64>,
    pub links: Links,
}

/// How a page's lists compare with its count of used blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Balance {
    Exact,
    /// As in the middle of a call. Then the lists are right.
    Unfinished,
    Wrong,
}

impl Page {
    /// `None` if its fields contradict each other.
    pub fn new(descriptor: Fields, at: &PageFields, start: u64, block_size: u64) -> Option<Self> {
        let keys = |at: u64| [descriptor.word(at), descriptor.word(at + 8)];
        // The low bits are flags.
        let thread_free = descriptor.word(at.thread_free) & !3;
        let page = Self {
            descriptor: descriptor.address,
            heap: descriptor.word(at.heap),
            start,
            block_size,
            reserved: descriptor.u16(at.capacity + 2),
            capacity: descriptor.u16(at.capacity),
            used: descriptor.u16(at.used),
            local_lists: [at.free, at.local_free].map(|it| descriptor.word(it)),
            remote_lists: Vec::from_iter((thread_free != 0).then_some(thread_free)),
            links: at.keys.map_or(Links::Plain, |at| Links::Rotated {
                keys: keys(at),
                end: descriptor.address,
            }),
        };
        let length = page.reserved.checked_mul(block_size).filter(|&it| it > 0)?;
        start.checked_add(length).filter(|&end| end < 1 << 57)?;
        let is_sound = (start | block_size).is_multiple_of(8)
            && page.used.max(page.capacity) <= page.reserved
            && page.heads().all(|it| page.index(it).is_some());
        is_sound.then_some(page)
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.reserved * self.block_size
    }

    /// Whether any block must be read to tell which are free.
    pub fn has_links(&self) -> bool {
        self.reserved > 1 && self.heads().next().is_some()
    }

    fn heads(&self) -> impl Iterator<Item = u64> {
        self.local_lists.iter().chain(&self.remote_lists).copied().filter(|&it| it != 0)
    }

    /// The number of the block that starts at `address`.
    pub fn index(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.start)?;
        let index = offset / self.block_size;
        (offset.is_multiple_of(self.block_size) && index < self.reserved).then_some(index as usize)
    }

    /// Makes `is_free` say for each block whether a list has it.
    pub fn find_free(&self, memory: &dyn Memory, is_free: &mut Vec<bool>) -> Balance {
        is_free.clear();
        is_free.resize(self.reserved as usize, false);
        // Lists may join while one is moved to another.
        let mut follow = |mut block: u64| {
            let mut count = 0;
            while block != 0 && !std::mem::replace(&mut is_free[self.index(block)?], true) {
                count += u64::from(block < self.start + self.capacity * self.block_size);
                block = if self.reserved > 1 { self.next(block, memory.word(block)?) } else { 0 };
            }
            Some(count)
        };
        let mut count = |heads: &[u64]| heads.iter().map(|&it| follow(it)).sum::<Option<u64>>();
        let Some((local, _)) = count(&self.local_lists).zip(count(&self.remote_lists)) else {
            return Balance::Wrong;
        };
        match self.capacity - local {
            unlisted if unlisted == self.used => Balance::Exact,
            // The count falls only after a list of other threads' frees has been taken over.
            unlisted if unlisted <= self.used + 1 => Balance::Unfinished,
            _ => Balance::Wrong,
        }
    }

    /// A build may have keys and not use them. An encoded link is never a block by chance.
    fn next(&self, block: u64, link: u64) -> u64 {
        if link == 0 || self.range().contains(&link) {
            link
        } else {
            self.links.decode(block, link)
        }
    }
}
