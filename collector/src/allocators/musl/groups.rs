//! Reads the records of all groups. They fill pages that form a list, and each page starts with a
//! secret that the allocator's variables start with too. A stripped musl has no symbol for those.

use std::ops::Range;

use crate::allocators::ranges::Ranges;
use crate::process::{LoadedModule, Memory};

const PAGE: u64 = 4096;
/// Sizes and offsets count in these. A group's own header is one.
pub const UNIT: u64 = 16;

/// The size of a slot in each class, in units.
const SLOT_SIZES: [u64; 48] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127, 146,
    170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730,
    3276, 4095, 4680, 5460, 6552, 8191,
];
/// A longer list is corrupt. It would describe a heap of over 100 GB.
const MOST_PAGES: usize = 1 << 21;

#[derive(Default)]
pub struct Groups {
    /// In the order of their addresses.
    pub list: Vec<Group>,
    /// The pages of records. Empty if they were not found.
    pub pages: Vec<u64>,
    /// The list of pages ends where the allocator says.
    pub is_whole: bool,
    /// The groups that are mappings, in order, each with whether it has a single slot.
    pub mapped: Vec<(Range<u64>, bool)>,
    /// Where the blocks of those with a single slot start, in order.
    pub large_blocks: Vec<u64>,
}

pub struct Group {
    pub range: Range<u64>,
    pub slot_size: u64,
    /// A bit for each slot that is in use.
    pub used: u32,
}

impl Groups {
    /// `None` if the allocator's variables are not found, or once `go_on` says no.
    pub fn find(
        memory: &dyn Memory,
        libc: &LoadedModule,
        go_on: &dyn Fn() -> bool,
    ) -> Option<Self> {
        let (secret, mut page, last) = libc.data().find_map(|it| list_of_pages(memory, it))?;
        let mut groups = Self::default();
        // The list of a running process may have grown since. One that is corrupt may loop.
        let mut seen = hashbrown::HashSet::new();
        while !groups.is_whole && seen.len() < MOST_PAGES && seen.insert(page) {
            go_on().then_some(())?;
            let words = memory.fields::<{ PAGE as usize / 8 }>(page);
            let Some([_, next, _, records @ ..]) = words.filter(|it| it[0] == secret) else {
                break;
            };
            records.as_chunks().0.iter().for_each(|record| _ = groups.add(record));
            groups.pages.push(page);
            (groups.is_whole, page) = (page == last, next);
        }
        groups.list.sort_unstable_by_key(|it| it.range.start);
        groups.mapped.sort_unstable_by_key(|it| it.0.start);
        Some(groups)
    }

    /// A record has two links, the group's address, two masks of free slots, and a word of fields.
    fn add(&mut self, &[_, _, start, masks, fields]: &[u64; 5]) -> Option<()> {
        let (count, class, mapped) = ((fields & 31) + 1, fields >> 6 & 63, fields / PAGE * PAGE);
        let slot_size = match mapped {
            PAGE.. if count == 1 => mapped - UNIT,
            _ => SLOT_SIZES.get(class as usize)? * UNIT,
        };
        let range = start..start.checked_add(mapped.max(UNIT + count * slot_size))?;
        (start != 0 && start.is_multiple_of(UNIT)).then_some(())?;
        self.mapped.extend((mapped != 0).then(|| (range.clone(), count == 1)));
        let used = !(masks | masks >> 32) & ((1 << count) - 1);
        self.list.push(Group { range, slot_size, used: used as u32 });
        Some(())
    }

    /// All that the allocator has mapped.
    pub fn mappings(&self) -> Ranges {
        let pages = self.pages.iter().map(|&page| page..page.saturating_add(PAGE));
        pages.chain(self.mapped.iter().map(|it| it.0.clone())).collect()
    }
}

/// Finds the allocator's variables in `data`. Returns the secret, and the first and the last page.
fn list_of_pages(memory: &dyn Memory, data: Range<u64>) -> Option<(u64, u64, u64)> {
    let start = data.start.checked_next_multiple_of(8)?;
    let words: Vec<u64> = memory.array(start, data.end.checked_sub(start)? as usize / 8)?;
    words.windows(9).find_map(|window| {
        let &[secret, is_ready, .., first, last] = window else { return None };
        let is_page = |page: u64| page.is_multiple_of(PAGE) && memory.word(page) == Some(secret);
        (secret != 0 && is_ready as u32 == 1 && is_page(first) && is_page(last))
            .then_some((secret, first, last))
    })
}
