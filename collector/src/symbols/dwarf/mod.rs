//! Inlined frames and source lines from DWARF, one compilation unit at a time.
//!
//! The lookup is written by hand, on gimli, because the crate addr2line opens every compilation unit
//! of a module before its first answer. Here only the units that hold a wanted address are read, and
//! only some of them are kept. So time and memory follow the code that allocates, and not the size
//! of the program.

mod address_map;
mod functions;
mod lines;
mod names;
mod split;
pub mod types;
mod unit;
mod units;
mod walk;

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use gimli::{DebugInfoOffset, Range, UnitOffset};
use hashbrown::HashSet;

use super::call::Call;
use super::debug_files::FileSearch;
use super::elf::{Elf, Sections};
use address_map::{AddressMap, add_ranges};
use functions::Function;
use unit::{Unit, UnitFile};
use units::Units;

/// No more units are tried for one address.
const MOST_UNITS_TRIED: usize = 8;

pub struct Dwarf {
    units: Units,
    /// The units in `.debug_aranges`.
    listed: AddressMap<DebugInfoOffset>,
    /// The units that are not listed there, which must be opened to learn their addresses.
    /// Clang lists none.
    unlisted: OnceCell<AddressMap<DebugInfoOffset>>,
    /// An address was in a unit whose split part is missing.
    pub lacks_split: bool,
    /// The path of the file that dwz has moved a part to, if that was not found.
    pub missing_supplement: Option<String>,
}

impl Dwarf {
    pub fn new(elf: &Elf, path: &Path, search: FileSearch) -> Option<Self> {
        let sections = |elf: &Elf| Sections::load(elf.loader(|id| Some(id.name()))).ok();
        let mut main = sections(elf)?;
        if let Some(supplement) = search.supplement(elf, path) {
            main.set_sup(sections(&supplement)?);
        }
        let missing_supplement = elf.supplement().filter(|_| main.sup.is_none()).map(|it| it.0);
        let mut listed = Vec::new();
        for header in main.debug_aranges.headers().map_while(Result::ok) {
            let (unit, entries) = (header.debug_info_offset(), header.entries());
            listed.extend(entries.map_while(Result::ok).map(|entry| (entry.range(), unit)));
        }
        let (units, listed) =
            (Units::new(main, split::Finder::new(search, path)), AddressMap::new(listed));
        Some(Self {
            units,
            listed,
            unlisted: OnceCell::new(),
            lacks_split: false,
            missing_supplement,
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
        let inlined = function.map(|it| unit.functions().inlined_at(unit.get(), it.1, address));
        for entry in inlined.unwrap_or_default() {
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

    /// Several units may list the address, because gold leaves the code that it discards at low
    /// addresses. The function that agrees with the symbol table is the one that was kept.
    fn function_at(
        &mut self,
        address: u64,
        symbol: Option<Range>,
    ) -> Option<(Rc<Unit>, Option<Function>)> {
        let mut fallback = None;
        for start in Vec::from_iter(self.units_at(address).take(MOST_UNITS_TRIED)) {
            let Some(unit) = self.units.enter(start) else { continue };
            let function = unit.functions().at(address, symbol);
            if symbol.is_none_or(|symbol| function.is_some_and(|it| it.0.begin == symbol.begin)) {
                return Some((unit, function));
            }
            fallback.get_or_insert((unit, function));
        }
        fallback
    }

    fn declaration_line(&mut self, unit: &Rc<Unit>, entry: UnitOffset) -> Option<u32> {
        let (_, attributes) = self.units.with((Rc::clone(unit), entry), gimli::DW_AT_decl_line)?;
        attributes.attr(gimli::DW_AT_decl_line)?.udata_value().map(|line| line as u32)
    }

    fn units_at(&self, address: u64) -> impl Iterator<Item = DebugInfoOffset> {
        let listed = self.listed.at(address).next().is_some();
        let map =
            if listed { &self.listed } else { self.unlisted.get_or_init(|| self.map_unlisted()) };
        map.at(address).map(|(_, unit)| unit)
    }

    fn map_unlisted(&self) -> AddressMap<DebugInfoOffset> {
        let listed: HashSet<_> = self.listed.ranges.iter().map(|&(_, unit)| unit).collect();
        let sections = &self.units.sections;
        let mut ranges = Vec::new();
        for &start in
            self.units.starts(UnitFile::Main).iter().filter(|&start| !listed.contains(start))
        {
            let unit = sections.unit_header(start).and_then(|header| sections.unit(header));
            if let Ok(list) = unit.and_then(|unit| sections.unit_ranges(&unit)) {
                add_ranges(&mut ranges, list, start);
            }
        }
        AddressMap::new(ranges)
    }
}
