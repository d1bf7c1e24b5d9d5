//! A table of live blocks, by address.
//!
//! The table mirrors the address space: a hash map of 2 MiB regions, each an array of 4 KiB pages,
//! each a short list. Blocks that are neighbours in the program are neighbours here, so the table
//! misses the cache no more than the program did. It grows a page at a time, never by doubling,
//! and takes about 22 bytes a block.

use hashbrown::HashMap;

use super::block::{Block, Change, CounterId, Extent, FREED};
use crate::trace::Time;

/// A grain is the 16 bytes to which allocators align their blocks.
const GRAIN_BITS: u32 = 4;
const PAGE_BITS: u32 = 12;
const REGION_BITS: u32 = 21;
const GRAINS: usize = 1 << (PAGE_BITS - GRAIN_BITS);
const PAGES: usize = 1 << (REGION_BITS - PAGE_BITS);
/// A page with more blocks than this gets an index.
const FEW: usize = 4;
/// The largest block that a page can list.
const MAX_SIZE: u64 = u32::MAX as u64;

/// How many changes are applied together.
pub const BATCH: usize = 64;

/// Which of `count` shards holds an address. A region is never divided.
#[inline(always)]
pub fn shard_of(address: u64, count: usize) -> usize {
    let hash = (address >> REGION_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (hash as usize * count) >> 32
}

#[derive(Clone, Copy)]
struct Entry {
    size: u32,
    counter: CounterId,
    /// The time of birth, and in the lowest byte the grain of the page where the block starts.
    born_and_grain: u64,
}

impl Entry {
    #[inline(always)]
    fn grain(self) -> u8 {
        self.born_and_grain as u8
    }

    #[inline(always)]
    fn block(self) -> Block {
        Block {
            size: self.size.into(),
            counter: self.counter,
            born: Time(self.born_and_grain >> 8),
        }
    }
}

#[derive(Default)]
struct Page {
    entries: Vec<Entry>,
    /// From grain to position in `entries`. A stale position leads to another grain, or past the end.
    index: Option<Box<[u8; GRAINS]>>,
}

impl Page {
    #[inline(always)]
    fn position(&self, grain: u8) -> Option<usize> {
        let Some(index) = &self.index else {
            return self.entries.iter().position(|entry| entry.grain() == grain);
        };
        let position = usize::from(index[usize::from(grain)]);
        self.entries.get(position).is_some_and(|entry| entry.grain() == grain).then_some(position)
    }

    #[inline(always)]
    fn insert(&mut self, entry: Entry) -> Option<Entry> {
        if let Some(position) = self.position(entry.grain()) {
            return Some(std::mem::replace(&mut self.entries[position], entry));
        }
        if self.entries.len() == self.entries.capacity() {
            self.grow();
        }
        if let Some(index) = &mut self.index {
            index[usize::from(entry.grain())] = self.entries.len() as u8;
        }
        self.entries.push(entry);
        None
    }

    #[cold]
    fn grow(&mut self) {
        let count = self.entries.len();
        if count < FEW {
            return self.entries.reserve_exact(if count == 0 { 1 } else { FEW - count });
        }
        // Room for a page full of blocks like those so far, if that is not much more.
        let bytes: usize = self.entries.iter().map(|entry| entry.size as usize + 16).sum();
        let full = (count << PAGE_BITS) / bytes;
        self.entries.reserve_exact(full.saturating_sub(count).clamp(count / 8 + FEW, 4 * count));
        self.index.get_or_insert_with(|| {
            let mut index = Box::new([0; GRAINS]);
            for (position, entry) in self.entries.iter().enumerate() {
                index[usize::from(entry.grain())] = position as u8;
            }
            index
        });
    }

    #[inline(always)]
    fn remove(&mut self, grain: u8) -> Option<Entry> {
        let position = self.position(grain)?;
        let last = *self.entries.last()?;
        if let Some(index) = &mut self.index {
            index[usize::from(last.grain())] = position as u8;
        }
        Some(self.entries.swap_remove(position))
    }
}

/// A cached entry of `Shard::regions`. A region's pages lie together in `Shard::pages`.
#[derive(Clone, Copy)]
struct CachedRegion {
    /// The region's address, shifted.
    key: u64,
    number: usize,
}

const NO_REGION: CachedRegion = CachedRegion { key: u64::MAX, number: 0 };
const RECENT: usize = 128;

pub struct Shard {
    regions: HashMap<u64, usize>,
    /// In front of `regions`, by the low bits of the key.
    recent: Box<[CachedRegion; RECENT]>,
    pages: Vec<Page>,
    /// How many blocks each region has.
    counts: Vec<u32>,
    unused: Vec<usize>,
    /// Blocks that are not aligned to a grain, or are 4 GiB or more.
    odd: HashMap<u64, Block>,
    /// `odd` may have an aligned address.
    has_huge: bool,
}

impl Default for Shard {
    fn default() -> Self {
        Self {
            regions: HashMap::new(),
            recent: Box::new([NO_REGION; RECENT]),
            pages: Vec::new(),
            counts: Vec::new(),
            unused: Vec::new(),
            odd: HashMap::new(),
            has_huge: false,
        }
    }
}

/// The page of an address. It holds until the next [`Shard::sweep`].
#[derive(Clone, Copy, Default)]
struct Place(usize);

#[inline(always)]
fn grain(address: u64) -> u8 {
    (address >> GRAIN_BITS) as u8
}

#[inline(always)]
fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(1 << GRAIN_BITS)
}

impl Shard {
    #[inline(always)]
    fn place(&mut self, address: u64) -> Place {
        let key = address >> REGION_BITS;
        let recent = self.recent[key as usize % RECENT];
        let number = if recent.key == key { recent.number } else { self.find_region(key) };
        Place(number * PAGES + (address >> PAGE_BITS) as usize % PAGES)
    }

    #[inline(never)]
    fn find_region(&mut self, key: u64) -> usize {
        let number = *self.regions.entry(key).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.pages.resize_with(self.pages.len() + PAGES, Page::default);
                self.counts.push(0);
                self.counts.len() - 1
            })
        });
        self.recent[key as usize % RECENT] = CachedRegion { key, number };
        number
    }

    /// Reads what a change at this address will read, to bring it into the processor's cache.
    #[inline(always)]
    fn warm(&self, place: Place, address: u64) -> u32 {
        let Page { entries, index } = &self.pages[place.0];
        let Some(last) = entries.last() else { return 0 };
        let position = index.as_ref().map_or(0, |index| index[usize::from(grain(address))]);
        last.size ^ entries[usize::from(position).min(entries.len() - 1)].size
    }

    /// Applies up to [`BATCH`] changes, and tells `done` which block each found at its address.
    ///
    /// The first loop only reads, so its cache misses overlap.
    #[inline(always)]
    pub fn apply(&mut self, changes: &[Change], done: &mut impl FnMut(&Change, Option<Block>)) {
        let (mut places, mut warmed) = ([Place::default(); BATCH], 0);
        for (change, place) in changes.iter().zip(&mut places) {
            *place = self.place(change.address);
            warmed ^= self.warm(*place, change.address);
        }
        std::hint::black_box(warmed);
        for (change, &place) in changes.iter().zip(&places[..changes.len()]) {
            if !is_aligned(change.address) || change.block.size > MAX_SIZE || self.has_huge {
                done(change, self.apply_any(change));
            } else if change.block.counter == FREED {
                done(change, self.remove_at(place, change.address));
            } else {
                done(change, self.insert_at(place, change.address, change.block));
            }
        }
    }

    #[inline(never)]
    fn apply_any(&mut self, &Change { address, block }: &Change) -> Option<Block> {
        if block.counter == FREED { self.remove(address) } else { self.insert(address, block) }
    }

    /// Returns the block that was at this address, if any.
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        let old = self.remove(address);
        if is_aligned(address) && block.size <= MAX_SIZE {
            let place = self.place(address);
            self.insert_at(place, address, block);
        } else {
            self.has_huge |= is_aligned(address);
            self.odd.insert(address, block);
        }
        old
    }

    pub fn remove(&mut self, address: u64) -> Option<Block> {
        let place = self.place(address);
        let paged = if is_aligned(address) { self.remove_at(place, address) } else { None };
        paged.or_else(|| self.odd.remove(&address))
    }

    #[inline(always)]
    fn insert_at(&mut self, place: Place, address: u64, block: Block) -> Option<Block> {
        let born_and_grain = block.born.0 << 8 | u64::from(grain(address));
        let entry = Entry { size: block.size as u32, counter: block.counter, born_and_grain };
        let old = self.pages[place.0].insert(entry);
        self.counts[place.0 / PAGES] += u32::from(old.is_none());
        old.map(Entry::block)
    }

    #[inline(always)]
    fn remove_at(&mut self, place: Place, address: u64) -> Option<Block> {
        let entry = self.pages[place.0].remove(grain(address))?;
        self.counts[place.0 / PAGES] -= 1;
        Some(entry.block())
    }

    /// Gives back the memory of regions without blocks.
    pub fn sweep(&mut self) {
        for (key, number) in self.regions.extract_if(|_, &mut number| self.counts[number] == 0) {
            self.pages[number * PAGES..][..PAGES].fill_with(Page::default);
            self.recent[key as usize % RECENT] = NO_REGION;
            self.unused.push(number);
        }
    }

    /// Divides the table into `count` shards.
    pub fn divide(mut self, count: usize) -> Vec<Self> {
        let mut shards: Vec<_> = (0..count).map(|_| Self::default()).collect();
        for (key, old) in self.regions {
            let shard = &mut shards[shard_of(key << REGION_BITS, count)];
            let new = shard.find_region(key);
            shard.pages[new * PAGES..].swap_with_slice(&mut self.pages[old * PAGES..][..PAGES]);
            shard.counts[new] = self.counts[old];
        }
        for (address, block) in self.odd {
            shards[shard_of(address, count)].insert(address, block);
        }
        shards
    }

    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        self.regions.iter().map(|(&key, &number)| Region {
            start: key << REGION_BITS,
            pages: &self.pages[number * PAGES..][..PAGES],
        })
    }

    /// The blocks that are in no region.
    pub fn odd(&self) -> impl Iterator<Item = (u64, Block)> {
        self.odd.iter().map(|(&address, &block)| (address, block))
    }
}

#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub start: u64,
    pages: &'a [Page],
}

impl Region<'_> {
    fn address(self, page: usize, entry: &Entry) -> u64 {
        self.start | (page as u64) << PAGE_BITS | u64::from(entry.grain()) << GRAIN_BITS
    }

    /// In no particular order.
    pub fn blocks(self) -> impl Iterator<Item = (u64, Block)> {
        self.pages.iter().enumerate().flat_map(move |(page, Page { entries, .. })| {
            entries.iter().map(move |it| (self.address(page, it), it.block()))
        })
    }

    /// In the order of their addresses.
    pub fn each_extent(self, mut visit: impl FnMut(Extent)) {
        let mut sorted = Vec::new();
        for (page, Page { entries, .. }) in self.pages.iter().enumerate() {
            let (start, end, bytes) = entries.iter().fold((u64::MAX, 0, 0), |sums, it| {
                let (at, size) = (self.address(page, it), u64::from(it.size));
                (sums.0.min(at), sums.1.max(at.saturating_add(size)), sums.2 + size)
            });
            let with_headers = bytes + ((entries.len() as u64) << GRAIN_BITS);
            if entries.len() > FEW && (3..8).contains(&(with_headers >> (PAGE_BITS - 2))) {
                visit(Extent { range: start..end, bytes, block: None });
            } else {
                sorted.clone_from(entries);
                sorted.sort_unstable_by_key(|it| it.grain());
                sorted.iter().for_each(|it| visit(Extent::of(self.address(page, it), it.block())));
            }
        }
    }
}
