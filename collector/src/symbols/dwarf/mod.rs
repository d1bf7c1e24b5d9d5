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
use std::rc::Rc;

use gimli::{DebugInfoOffset, Range, SectionId, UnitOffset};
use hashbrown::HashSet;

use super::bytes::Bytes;
use super::debug_files::Search;
use super::elf::Elf;
use super::{Call, Place};
use functions::Function;
use unit::Unit;
use units::{Home, Units};

type Sections = gimli::Dwarf<Bytes>;

/// Entries can share one list of ranges, so damaged ones could list billions. No table has more.
const RANGE_LIMIT: usize = 4 << 20;

/// No more units are tried for one address.
const MOST_CLAIMS: usize = 8;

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
    /// `symbol` is the range of the symbol there, if there is one.
    pub fn calls(&mut self, address: u64, symbol: Option<Range>) -> Vec<Call> {
        let Some((unit, function)) = self.function_at(address, symbol) else { return Vec::new() };
        self.lacks_split |= unit.lacks_entries();
        let declared = function.and_then(|(_, entry)| self.declaration_line(&unit, entry));
        let start = function.map(|(range, _)| range).or(symbol).map(|range| range.begin);
        let mut place = unit.place(address, start, declared).unwrap_or_default();
        let mut calls = Vec::new();
        for entry in function.map(|it| unit.inlined_at(it.1, address)).unwrap_or_default() {
            let called_from = unit.call_site(entry).unwrap_or_default();
            let name = names::function_name(&mut self.units, &unit, entry).unwrap_or_default();
            let place = std::mem::replace(&mut place, called_from);
            calls.push(Call { name, place, ..Call::default() });
        }
        // Assembly has lines but no functions.
        if calls.is_empty() {
            calls.push(Call { place, ..Call::default() });
        }
        calls
    }

    /// Several may claim the address: gold leaves code that it discards at low addresses. The one
    /// that agrees with the symbol table is the one that was kept.
    fn function_at(
        &mut self,
        address: u64,
        symbol: Option<Range>,
    ) -> Option<(Rc<Unit>, Option<Function>)> {
        let mut fallback = None;
        for start in Vec::from_iter(self.units_at(address).take(MOST_CLAIMS)) {
            let Some(unit) = self.units.enter(start) else { continue };
            let function = unit.function_at(address, symbol);
            if symbol.is_none_or(|symbol| function.is_some_and(|it| it.0.begin == symbol.begin)) {
                return Some((unit, function));
            }
            fallback.get_or_insert((unit, function));
        }
        fallback
    }

    fn declaration_line(&mut self, unit: &Rc<Unit>, entry: UnitOffset) -> Option<u32> {
        let (mut unit, mut offset) = (Rc::clone(unit), entry);
        // From a copy to the inline function, and from there to the declaration.
        for _ in 0..3 {
            let entry = unit.get().entry(offset).ok()?;
            if let Some(line) = entry.attr(gimli::DW_AT_decl_line) {
                return line.udata_value().map(|line| line as u32);
            }
            let origin = (entry.attr_value(gimli::DW_AT_abstract_origin))
                .or_else(|| entry.attr_value(gimli::DW_AT_specification))?;
            (unit, offset) = self.units.follow(&unit, origin)?;
        }
        None
    }

    fn unit_at(&self, address: u64) -> Option<DebugInfoOffset> {
        self.units_at(address).next()
    }

    fn units_at(&self, address: u64) -> impl Iterator<Item = DebugInfoOffset> {
        let listed = self.listed.at(address).next().is_some();
        let map =
            if listed { &self.listed } else { self.unlisted.get_or_init(|| self.map_unlisted()) };
        map.at(address).map(|(_, unit)| unit)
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

/// Ranges of code, each with a value. They may overlap.
struct AddressMap<T> {
    ranges: Vec<(Range, T)>,
    /// For each range, the furthest end of it and those before it.
    reach: Vec<u64>,
}

impl<T: Copy> AddressMap<T> {
    fn new(mut ranges: Vec<(Range, T)>) -> Self {
        // The linker moves code that it discards to address 0.
        ranges.retain(|(range, _)| 0 < range.begin && range.begin < range.end);
        // Every unit with a copy of an inline function claims it, and the first one's was kept.
        ranges.reverse();
        ranges.sort_by_key(|(range, _)| range.begin);
        let reach = ranges.iter().scan(0, |reach, (range, _)| {
            *reach = range.end.max(*reach);
            Some(*reach)
        });
        Self { reach: reach.collect(), ranges }
    }

    fn memory(&self) -> usize {
        size_of_val(&self.ranges[..]) + size_of_val(&self.reach[..])
    }

    /// Those that start nearest to the address come first, and of those the first that was listed.
    fn at(&self, address: u64) -> impl Iterator<Item = (Range, T)> {
        let after = self.ranges.partition_point(|(range, _)| range.begin <= address);
        let near = (0..after).rev().take_while(move |&index| self.reach[index] > address);
        near.map(|index| self.ranges[index]).filter(move |(range, _)| address < range.end)
    }
}
