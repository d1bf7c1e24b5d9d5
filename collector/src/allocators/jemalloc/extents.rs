//! The extents that are in use. Each is a slab of small blocks, or has one large block.
//!
//! ```text
//! an extent's record:  flags, class and free count | address | size | five words | a slab's bitmap
//! ```
//!
//! A large block may have a page to spare, and then starts at a random place in its first page.

use std::ops::Range;

use object::pod::bytes_of_slice_mut;

use super::metadata::Metadata;
use crate::process::Memory;

/// The offsets of the address and of the bitmap in a record.
pub const ADDRESS: u64 = 8;
const BITMAP: u64 = 64;

pub struct Extent {
    /// The address of its record.
    pub record: u64,
    /// Where its first block starts.
    pub start: u64,
    pub block_size: u64,
    /// How many blocks it has room for.
    pub capacity: u32,
    /// How many of them its record says are free.
    pub free_count: u32,
    pub class: u8,
    pub is_slab: bool,
}

#[derive(Default)]
pub struct Extents {
    /// In the order of their addresses. They don't overlap.
    pub used: Vec<Extent>,
    /// The memory of all extents, also the free ones, in order.
    pub ranges: Vec<Range<u64>>,
    /// How many records disagree with the tree or with their class.
    pub misfits: usize,
    /// Large blocks are rounded to pages and not to classes, as they are from 5.3.1.
    pub rounds_to_pages: bool,
    pub uses_hpa: bool,
}

impl Extents {
    pub fn read(memory: &dyn Memory, metadata: &Metadata) -> Self {
        let (mut extents, mut previous, rtree) = (Self::default(), 0, &metadata.rtree);
        let entries = rtree.entries(memory).inspect(|&(page, record)| {
            if std::mem::replace(&mut previous, record) != record {
                extents.misfits +=
                    usize::from(extents.add(memory, metadata, page, record).is_none());
            }
        });
        extents.ranges = rtree.ranges(entries);
        extents.size_large_blocks(metadata);
        extents
    }

    /// `first` is the first page that leads to this `record`. `None` if it does not fit.
    fn add(
        &mut self,
        memory: &dyn Memory,
        metadata: &Metadata,
        first: u64,
        record: u64,
    ) -> Option<()> {
        let (layout, page) = (metadata.bases.layout, metadata.rtree.page_size());
        let (sizes, [bits, start, size]) = (&metadata.classes.sizes, memory.fields(record)?);
        let (class, size) = (layout.class(bits), size - size % page);
        (start - start % page == first && size > 0 && size < 1 << 57).then_some(())?;
        self.uses_hpa |= layout.is_from_hpa(bits);
        if !layout.is_active(bits) || class == sizes.len() {
            return Some(());
        }
        let (class_size, is_slab) = (*sizes.get(class)?, layout.is_slab(bits));
        let (block_size, capacity, free_count) = match is_slab {
            true => (class_size, size / class_size, layout.free_count(bits, page)),
            false => (size, 1, 0),
        };
        let is_apart = self.used.last().is_none_or(|it| it.end() - it.start % page <= first);
        let is_shaped = !is_slab || (start == first && class < metadata.small_count());
        (is_apart && is_shaped && (1..=page / 8).contains(&capacity)).then_some(())?;
        let (capacity, free_count, class) = (capacity as u32, free_count as u32, class as u8);
        self.used.push(Extent { record, start, block_size, capacity, free_count, class, is_slab });
        Some(())
    }

    /// Until now, they have the size of their extent. Whether that includes a spare page is an option,
    /// which shows in their addresses and sizes.
    fn size_large_blocks(&mut self, metadata: &Metadata) {
        let (sizes, page) = (&metadata.classes.sizes, metadata.rtree.page_size());
        let small_count = metadata.small_count();
        let fits = |it: &Extent, spare: u64| {
            let (class, size) = (usize::from(it.class), it.block_size - spare);
            it.start % page <= spare && sizes[class - 1] < size && size <= sizes[class]
        };
        let large = self.used.iter().filter(|it| usize::from(it.class) >= small_count);
        let fitting = |spare| large.clone().filter(|it| fits(it, spare)).count();
        let spare = if fitting(page) > fitting(0) { page } else { 0 };
        for extent in self.used.iter_mut().filter(|it| !it.is_slab) {
            let class_size = sizes[usize::from(extent.class)];
            let room = extent.block_size - extent.start % page;
            // jemalloc's profiler gives an extent to each small block that it samples.
            if usize::from(extent.class) < small_count {
                extent.block_size = class_size.min(room);
            } else if fits(extent, spare) {
                extent.block_size -= spare;
                self.rounds_to_pages |= extent.block_size != class_size;
            } else {
                extent.block_size = class_size.min(room);
                self.misfits += 1;
            }
        }
    }

    /// The extent with room for a block at `address`, and where that block starts.
    pub fn at(&self, address: u64) -> Option<(&Extent, u64)> {
        let extent = self.used[..self.used.partition_point(|it| it.start <= address)].last()?;
        let start = address - (address - extent.start) % extent.block_size;
        (address < extent.end()).then_some((extent, start))
    }
}

impl Extent {
    pub fn end(&self) -> u64 {
        self.start + self.block_size * u64::from(self.capacity)
    }

    /// Fills `bitmap` with a bit for each block, which is set if the block is in use or in a cache.
    /// Returns whether the count of free blocks agrees, or `None` if it is no bitmap.
    pub fn read_bitmap(&self, memory: &dyn Memory, bitmap: &mut Vec<u64>) -> Option<bool> {
        bitmap.clear();
        bitmap.resize(self.capacity.div_ceil(64) as usize, 0);
        // jemalloc sets the bits of the free blocks.
        if self.is_slab {
            memory.read(self.record + BITMAP, bytes_of_slice_mut(bitmap))?;
        }
        let free_count: u32 = bitmap.iter().map(|it| it.count_ones()).sum();
        let beyond = !(u64::MAX >> (self.capacity.wrapping_neg() % 64));
        (bitmap.last()? & beyond == 0).then_some(())?;
        *bitmap.last_mut()? |= beyond;
        bitmap.iter_mut().for_each(|it| *it = !*it);
        Some(free_count == self.free_count)
    }
}
