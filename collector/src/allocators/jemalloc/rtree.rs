//! The radix tree that leads from a page to its extent, free or in use. It knows the first and the
//! last page of each, and all pages of a slab.
//!
//! The root is among jemalloc's variables, and the rest lies in a base. A pointer in the variables
//! is part of the root if the path below it ends at an extent with just the address of that path.

use std::collections::BTreeMap;
use std::ops::Range;

use super::bases::Bases;
use super::words::set_words;
use crate::allocators::ranges::range_at;
use crate::process::Memory;

/// What `--with-lg-page` and `--with-lg-vaddr` may have been, the usual ones first. The latter is 57
/// if jemalloc was built on a processor with five levels of page tables.
const PAGE_BITS: [u32; 5] = [12, 16, 14, 13, 15];
const ADDRESS_BITS: [u32; 2] = [48, 57];
/// Besides the root's, jemalloc's variables have about ten pointers to tables.
const MOST_CANDIDATES: usize = 64;
/// So many entries of a leaf reach the last page of a slab that starts in the leaf before.
const TRIED_ENTRIES: usize = 64;
/// An extent is aligned to at least this, so flags may be in the bits below.
const EXTENT_ALIGNMENT: u64 = 64;

pub struct Rtree {
    shape: Shape,
    pub root: Range<u64>,
    /// The first page that each leaf is for, and the leaf's address. In the order of the former.
    leaves: Vec<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct Shape {
    page_bits: u32,
    address_bits: u32,
}

impl Rtree {
    /// `variables` are the words in `data` that are not zero, each after its address.
    pub fn find(
        memory: &dyn Memory,
        variables: &[(u64, u64)],
        data: &[Range<u64>],
        bases: &Bases,
    ) -> Option<Self> {
        let tables = variables.iter().filter(|it| it.1.is_multiple_of(64) && bases.is_table(it.1));
        let mut shapes = PAGE_BITS.into_iter().flat_map(|page_bits| {
            ADDRESS_BITS.into_iter().map(move |address_bits| Shape { page_bits, address_bits })
        });
        let (shape, root) = shapes.find_map(|shape| {
            let root = tables.clone().take(MOST_CANDIDATES).find_map(|&(at, child)| {
                let page = shape.proven_page(memory, child, bases)?;
                let start = at.checked_sub(8 * (page >> shape.shift(0)))?;
                let root = start..start.checked_add(8 << shape.bits(0))?;
                range_at(data, start).is_some_and(|it| root.end <= it.end).then_some(root)
            });
            Some((shape, root?))
        })?;
        let children = |level, start: u64, first: u64| {
            move |(at, child): (u64, u64)| {
                (first + (((at - start) / 8) << shape.shift(level)), child)
            }
        };
        let in_root = variables.iter().copied().filter(|it| root.contains(&it.0));
        let mut nodes = Vec::from_iter(in_root.map(children(0, root.start, 0)));
        shape.are_apart(&nodes, 1, bases).then_some(())?;
        if shape.height() == 3 {
            let below = nodes.iter().flat_map(|&(first, node)| {
                set_words(memory, shape.node(1, node)).map(children(1, node, first))
            });
            nodes = below.take(1 << 20).collect();
            shape.are_apart(&nodes, 2, bases).then_some(())?;
        }
        Some(Self { shape, root, leaves: nodes })
    }

    pub fn page_size(&self) -> u64 {
        1 << self.shape.page_bits
    }

    /// The pages that it knows, in order, each with the address of its extent.
    pub fn entries(&self, memory: &dyn Memory) -> impl Iterator<Item = (u64, u64)> {
        self.leaves.iter().flat_map(move |&(first, leaf)| self.shape.entries(memory, first, leaf))
    }

    /// The memory of all extents, in order. It reads none of them, and so is quick.
    pub fn ranges(&self, entries: impl Iterator<Item = (u64, u64)>) -> Vec<Range<u64>> {
        let (mut ranges, mut previous) = (Vec::<Range<u64>>::new(), 0);
        for (page, extent) in entries {
            let end = page + self.page_size();
            match ranges.last_mut().filter(|last| last.end == page || extent == previous) {
                Some(last) => last.end = end,
                None => ranges.push(page..end),
            }
            previous = extent;
        }
        ranges
    }
}

impl Shape {
    fn height(self) -> u32 {
        if self.address_bits - self.page_bits <= 36 { 2 } else { 3 }
    }

    /// How many bits of an address choose the entry. The lower levels get those that are left over.
    fn bits(self, level: u32) -> u32 {
        (self.address_bits - self.page_bits + level) / self.height()
    }

    /// How many bits of an address lie below those.
    fn shift(self, level: u32) -> u32 {
        self.page_bits + (level + 1..self.height()).map(|it| self.bits(it)).sum::<u32>()
    }

    /// Where addresses are too wide to leave room for the class, a leaf has it in a second word.
    fn entry_size(self, level: u32) -> u64 {
        if level == self.height() - 1 && self.address_bits > 56 { 16 } else { 8 }
    }

    fn node(self, level: u32, start: u64) -> Range<u64> {
        start..start.saturating_add(self.entry_size(level) << self.bits(level))
    }

    fn entries(
        self,
        memory: &dyn Memory,
        first: u64,
        leaf: u64,
    ) -> impl Iterator<Item = (u64, u64)> {
        let level = self.height() - 1;
        let (size, mask) = (self.entry_size(level), (1 << self.address_bits) - EXTENT_ALIGNMENT);
        set_words(memory, self.node(level, leaf)).filter_map(move |(at, word)| {
            let page = first + (((at - leaf) / size) << self.page_bits);
            ((at - leaf).is_multiple_of(size) && word & mask != 0).then_some((page, word & mask))
        })
    }

    /// If `child` is a child of the root in a tree of this shape: a page that it leads to.
    fn proven_page(self, memory: &dyn Memory, child: u64, bases: &Bases) -> Option<u64> {
        let (mut first, mut leaf) = (0, child);
        if self.height() == 3 {
            let (at, word) = set_words(memory, self.node(1, child)).next()?;
            (first, leaf) = (((at - child) / 8) << self.shift(1), word);
        }
        bases.holds(leaf).then_some(())?;
        let entries = self.entries(memory, first, leaf).take(TRIED_ENTRIES);
        entries.filter(|it| bases.holds(it.1)).find_map(|(path, extent)| {
            let [_, address, size] = memory.fields(extent)?;
            let [start, size] = [address, size].map(|it| it >> self.page_bits << self.page_bits);
            let last = start.checked_add(size.checked_sub(1 << self.page_bits)?)?;
            let fits = |page: &u64| page % (1 << self.shift(0)) == path;
            [start, last].into_iter().find(fits).filter(|page| page >> self.address_bits == 0)
        })
    }

    /// Whether these `nodes` lie in a base and don't overlap, which bounds the time to read them.
    fn are_apart(self, nodes: &[(u64, u64)], level: u32, bases: &Bases) -> bool {
        let ends = BTreeMap::from_iter(nodes.iter().map(|it| (it.1, self.node(level, it.1).end)));
        let mut taken = 0;
        ends.len() == nodes.len()
            && ends.into_iter().all(|(start, end)| {
                std::mem::replace(&mut taken, end) <= start
                    && range_at(&bases.blocks, start).is_some_and(|block| end <= block.end)
            })
    }
}
