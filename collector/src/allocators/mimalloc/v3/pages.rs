//! Reads pages, and follows each to where its memory came from: an arena, or a mapping of its own.

use std::ops::Range;

use hashbrown::HashMap;
use itertools::Itertools;

use super::layout::{ARENA_SUBPROCESS, Layout, Version};
use super::page_map::Entry;
use crate::allocators::mimalloc::page::{Fields, Links, Page};
use crate::allocators::mimalloc::search::{OS_PAGE, SLICE, Search};
use crate::allocators::mimalloc::survey::Survey;

const LEAST_SLICES: u64 = 512;
const MOST_ARENAS: u64 = 1024;

pub struct Pages<'a> {
    search: &'a Search<'a>,
    layout: &'a Layout,
    /// The memory of each arena, by the address of its structure.
    arenas: HashMap<u64, Range<u64>>,
    /// The mappings that each have one page.
    apart: Vec<Range<u64>>,
    pub survey: Survey,
}

impl<'a> Pages<'a> {
    pub fn new(search: &'a Search<'a>, layout: &'a Layout) -> Self {
        let has_padding = layout.page.keys.is_some() && layout.version < Version::V3_7;
        let survey = Survey { padding: if has_padding { 8 } else { 0 }, ..Survey::default() };
        Self { search, layout, arenas: HashMap::new(), apart: Vec::new(), survey }
    }

    pub fn has_arena_at(&self, address: u64) -> bool {
        self.arenas.values().any(|it| it.contains(&address))
    }

    pub fn add(&mut self, entry: &Entry) {
        // The shorter kind of descriptor may end where its memory does.
        let read = |count| self.search.memory.array(entry.descriptor, count);
        let words = read(18).or_else(|| read(16)).unwrap_or_default();
        let descriptor = Fields { address: entry.descriptor, words: &words };
        match self.page(descriptor, entry.slice) {
            Some(page) => self.survey.pages.push(page),
            None if descriptor.u16(self.layout.page.used) == 0 => self.survey.unfinished += 1,
            None => self.survey.damaged += 1,
        }
    }

    /// Adds the arenas, also those that have no page any more.
    pub fn finish(mut self) -> Survey {
        let search = self.search;
        let subprocesses = self.arenas.keys().filter_map(|&it| search.field(it, ARENA_SUBPROCESS));
        for subprocess in subprocesses.unique().collect_vec() {
            let list = subprocess.wrapping_add(self.layout.version.subprocess_arenas());
            let count = search.memory.word(list).filter(|&it| it <= MOST_ARENAS).unwrap_or(0);
            let listed = (1..=count).filter_map(|it| search.field(list, 8 * it));
            for arena in listed.filter(|&it| search.field(it, ARENA_SUBPROCESS) == Some(subprocess))
            {
                self.arena(arena);
            }
        }
        self.survey.ranges.add(self.arenas.into_values().chain(self.apart));
        self.survey
    }

    fn page(&mut self, descriptor: Fields, slice: u64) -> Option<Page> {
        let &Layout { version, page: ref fields, origin } = self.layout;
        let (start, size) = match version {
            Version::V3_0 | Version::V3_2 => (descriptor.word(48), descriptor.word(40)),
            Version::V3_4 => {
                (descriptor.address.checked_add(8 * descriptor.u32(48))?, descriptor.word(40))
            }
            Version::V3_7 => (descriptor.word(8), descriptor.word(32)),
        };
        let mut page = Page::new(descriptor, fields, start, size)?;
        if let (Version::V3_7, Links::Rotated { keys: [key, _], .. }) = (version, page.links) {
            page.links = Links::Relative { key };
        }
        // Where the descriptor lies before an aligned block, it has a slice to itself.
        (slice..=slice + SLICE).contains(&start).then_some(())?;
        let (base, end) = (descriptor.word(origin), page.range().end);
        match (version == Version::V3_7, descriptor.u32(origin + 16)) {
            (false, 7) | (true, 4) => {
                let (arena, first) = (self.arena(base)?, descriptor.u32(origin + 8));
                let [from, to] =
                    [first, first + descriptor.u32(origin + 12)].map(|it| arena.start + it * SLICE);
                (from <= start && end <= to && to <= arena.end).then_some(())?;
            }
            (false, 4..=6) | (true, 3) => {
                let length = match version {
                    Version::V3_7 => descriptor.u32(origin + 8) * OS_PAGE,
                    _ => descriptor.word(origin + 8),
                };
                (base <= slice && base.is_multiple_of(OS_PAGE)).then_some(())?;
                // Early versions don't always keep the length.
                let least = self.search.mapped(slice, (end - slice).next_multiple_of(OS_PAGE))?;
                let whole = self
                    .search
                    .mapped(base, length)
                    .filter(|it| it.end >= least.end && length.is_multiple_of(OS_PAGE));
                self.apart.push(whole.unwrap_or(least));
            }
            _ => return None,
        }
        Some(page)
    }

    fn arena(&mut self, address: u64) -> Option<Range<u64>> {
        if let Some(known) = self.arenas.get(&address) {
            return Some(known.clone());
        }
        let version = self.layout.version;
        let slices =
            self.search.field(address, version.arena_slices()).filter(|&it| it >= LEAST_SLICES)?;
        let start =
            if version == Version::V3_7 { self.search.field(address, 40)? } else { address };
        let range = self.search.mapped(start, slices.checked_mul(SLICE)?)?;
        (start.is_multiple_of(SLICE) && range.contains(&address)).then_some(())?;
        self.arenas.insert(address, range.clone());
        Some(range)
    }
}
