//! The live blocks of one process, by address.
//!
//! The table mirrors the address space: a hash map of 2 MiB regions, each an array of 4 KiB pages,
//! each a short list. Blocks that are neighbours in the program are neighbours here, so the table
//! misses the cache no more than the program did. It grows a page at a time, never by doubling,
//! and takes about 22 bytes a block.

use hashbrown::HashMap;

use super::AccountId;
use crate::trace::Time;

const GRAIN_BITS: u32 = 4;
const PAGE_BITS: u32 = 12;
const REGION_BITS: u32 = 21;
const GRAINS: usize = 1 << (PAGE_BITS - GRAIN_BITS);
const PAGES: usize = 1 << (REGION_BITS - PAGE_BITS);
/// A page with more blocks than this gets an index.
const FEW: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub size: u64,
    pub account: AccountId,
    pub born: Time,
}

#[derive(Clone, Copy)]
struct Entry {
    size: u32,
    account: AccountId,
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
            account: self.account,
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

struct Region {
    count: usize,
    pages: Box<[Page; PAGES]>,
}

#[derive(Default)]
pub struct Blocks {
    regions: HashMap<u64, Region>,
    /// Blocks that are not aligned to a grain, or are 4 GiB or more.
    odd: HashMap<u64, Block>,
}

#[inline(always)]
fn split(address: u64) -> (u64, usize, u8) {
    (address >> REGION_BITS, (address >> PAGE_BITS) as usize % PAGES, (address >> GRAIN_BITS) as u8)
}

#[inline(always)]
fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(1 << GRAIN_BITS)
}

impl Blocks {
    /// Returns the block that was at this address, if any.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        let (Ok(size), true) = (u32::try_from(block.size), is_aligned(address)) else {
            return self.insert_odd(address, block);
        };
        let (region, page, grain) = split(address);
        let region = match self.regions.get_mut(&region) {
            Some(region) => region,
            None => self.add_region(region),
        };
        let entry = Entry {
            size,
            account: block.account,
            born_and_grain: block.born.0 << 8 | u64::from(grain),
        };
        match region.pages[page].insert(entry) {
            Some(old) => Some(old.block()),
            None => {
                region.count += 1;
                if self.odd.is_empty() { None } else { self.odd.remove(&address) }
            }
        }
    }

    #[cold]
    fn insert_odd(&mut self, address: u64, block: Block) -> Option<Block> {
        let old = self.remove(address);
        self.odd.insert(address, block);
        old
    }

    #[cold]
    #[inline(never)]
    fn add_region(&mut self, region: u64) -> &mut Region {
        let pages = Box::new(std::array::from_fn(|_| Page::default()));
        self.regions.entry(region).or_insert(Region { count: 0, pages })
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<Block> {
        let (region, page, grain) = split(address);
        if is_aligned(address)
            && let Some(region) = self.regions.get_mut(&region)
            && let Some(entry) = region.pages[page].remove(grain)
        {
            region.count -= 1;
            return Some(entry.block());
        }
        self.odd.remove(&address)
    }

    /// Gives back the memory of regions without blocks.
    pub fn sweep(&mut self) {
        self.regions.retain(|_, region| region.count > 0);
    }

    /// Every block and its address, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Block)> {
        let paged = self.regions.iter().flat_map(|(&number, region)| {
            region.pages.iter().enumerate().flat_map(move |(page, Page { entries, .. })| {
                let start = number << REGION_BITS | (page as u64) << PAGE_BITS;
                entries
                    .iter()
                    .map(move |it| (start | u64::from(it.grain()) << GRAIN_BITS, it.block()))
            })
        });
        paged.chain(self.odd.iter().map(|(&address, &block)| (address, block)))
    }
}
