//! Inlined frames and source lines from DWARF, one compilation unit at a time.
//!
//! Only the units that hold a wanted address are read, and only some of them are kept, so time
//! and memory follow the code that allocates and not the size of the program.

mod functions;
mod lines;
mod names;
mod split;
pub mod types;
mod unit;
mod units;

use std::cell::OnceCell;
use std::path::Path;

use gimli::{DebugInfoOffset, Range, SectionId};
use hashbrown::HashSet;

use super::bytes::Bytes;
use super::debug_files::Search;
use super::elf::Elf;
use super::{Call, Place};
use units::{Home, Units};

type Sections = gimli::Dwarf<Bytes>;

/// Entries can share one list of ranges, so damaged ones could list billions. No table has more.
const RANGE_LIMIT: usize = 4 << 20;

pub struct Dwarf {
    units: Units,
    /// The units in `.debug_aranges`.
    listed: AddressMap<DebugInfoOffset>,
    /// The others, which must be opened to learn their addresses. Clang lists none.
    unlisted: OnceCell<AddressMap<DebugInfoOffset>>,
    /// An address was in a unit whose split part is missing.
    pub lacks_split: bool,
}

impl Dwarf {
    pub fn new(elf: &Elf, path: &Path, search: Search) -> Option<Self> {
        let mut main = sections(elf, |id| Some(id.name()))?;
        if let Some(supplement) = search.supplement(elf, path) {
            main.set_sup(sections(&supplement, |id| Some(id.name()))?);
        }
        let mut listed = Vec::new();
        for header in main.debug_aranges.headers().map_while(Result::ok) {
            let unit = header.debug_info_offset();
            listed
                .extend(header.entries().map_while(Result::ok).map(|entry| (entry.range(), unit)));
        }
        let units = Units::new(main, split::Finder::new(search, path));
        Some(Self {
            units,
            listed: AddressMap::new(listed),
            unlisted: OnceCell::new(),
            lacks_split: false,
        })
    }

    /// The functions at an address, innermost first. A name that can't be found is empty.
    pub fn calls(&mut self, address: u64) -> Vec<Call> {
        let Some(unit) = self.unit_at(address).and_then(|start| self.units.enter(start)) else {
            return Vec::new();
        };
        self.lacks_split |= unit.lacks_entries();
        let mut place = unit.place(address).unwrap_or_default();
        let mut calls = Vec::new();
        for entry in unit.functions_at(address) {
            let called_from = unit.call_site(entry).unwrap_or_default();
            let name = names::function_name(&mut self.units, &unit, entry).unwrap_or_default();
            calls.push(Call { name, place: std::mem::replace(&mut place, called_from) });
        }
        // Assembly has lines but no functions.
        if calls.is_empty() {
            calls.push(Call { name: String::new(), place });
        }
        calls
    }

    fn unit_at(&self, address: u64) -> Option<DebugInfoOffset> {
        (self.listed.get(address))
            .or_else(|| self.unlisted.get_or_init(|| self.map_unlisted()).get(address))
    }

    fn map_unlisted(&self) -> AddressMap<DebugInfoOffset> {
        let listed: HashSet<_> = self.listed.ranges.iter().map(|&(_, unit)| unit).collect();
        let sections = self.units.sections();
        let mut ranges = Vec::new();
        for &start in self.units.starts(Home::Main).iter().filter(|&start| !listed.contains(start))
        {
            let unit = sections.unit_header(start).and_then(|header| sections.unit(header));
            if let Ok(list) = unit.and_then(|unit| sections.unit_ranges(&unit)) {
                add_ranges(&mut ranges, list, start);
            }
        }
        AddressMap::new(ranges)
    }
}

fn sections(elf: &Elf, name: fn(SectionId) -> Option<&'static str>) -> Option<Sections> {
    Sections::load(section_loader(elf, name)).ok()
}

fn section_loader(
    elf: &Elf,
    name: fn(SectionId) -> Option<&'static str>,
) -> impl FnMut(SectionId) -> gimli::Result<Bytes> {
    let absent = Bytes::default();
    move |id| Ok(name(id).and_then(|name| elf.section(name)).unwrap_or_else(|| absent.clone()))
}

fn add_ranges<T: Copy>(ranges: &mut Vec<(Range, T)>, mut list: gimli::RangeIter<Bytes>, value: T) {
    while ranges.len() < RANGE_LIMIT
        && let Ok(Some(range)) = list.next()
    {
        ranges.push((range, value));
    }
}

/// Ranges of code, each with a value.
struct AddressMap<T> {
    ranges: Vec<(Range, T)>,
}

impl<T: Copy> AddressMap<T> {
    fn new(mut ranges: Vec<(Range, T)>) -> Self {
        // The linker moves code that it discards to address 0.
        ranges.retain(|(range, _)| 0 < range.begin && range.begin < range.end);
        // Every unit with a copy of an inline function claims it, and the first one's was kept.
        ranges.sort_by_key(|(range, _)| range.begin);
        ranges.dedup_by_key(|(range, _)| range.begin);
        Self { ranges }
    }

    fn get(&self, address: u64) -> Option<T> {
        let after = self.ranges.partition_point(|(range, _)| range.begin <= address);
        let (range, value) = self.ranges[..after].last()?;
        (address < range.end).then_some(*value)
    }
}
