//! Which function of a unit holds an address, what was inlined there, and how scopes nest.
//!
//! A damaged entry ends the walk, and what was read before it stands.

use std::cell::RefCell;

use gimli::{Abbreviation, DebuggingInformationEntry, EntriesRaw, Range, UnitOffset, UnitRef};
use hashbrown::HashMap;

use super::address_map::{AddressMap, add_ranges};
use crate::symbols::bytes::Bytes;

/// A range of code, and the entry that it belongs to.
pub type Function = (Range, UnitOffset);

/// Ranges of code with their entries.
type Ranges = Vec<Function>;

pub struct Functions {
    code: AddressMap<UnitOffset>,
    /// From each offset on, entries lie in the given namespace, type or function.
    scopes: Vec<(UnitOffset, Option<UnitOffset>)>,
    /// For the functions that have been asked for, the calls inlined into them, outer ones first.
    inlined: RefCell<HashMap<UnitOffset, Ranges>>,
}

impl Functions {
    pub fn read(unit: UnitRef<Bytes>) -> Self {
        let (mut code, mut scopes) = (Vec::new(), Vec::new());
        _ = read_outline(unit, &mut code, &mut scopes);
        Self { code: AddressMap::new(code), scopes, inlined: RefCell::default() }
    }

    pub fn memory(&self) -> usize {
        let inlined: usize =
            self.inlined.borrow().values().map(|calls| size_of_val(&calls[..])).sum();
        self.code.memory() + size_of_val(&self.scopes[..]) + inlined
    }

    /// Of the functions that hold an address, the one whose range is most like the `symbol`'s.
    pub fn at(&self, address: u64, symbol: Option<Range>) -> Option<Function> {
        self.code.at(address).min_by_key(|(range, _)| {
            symbol.map(|symbol| (range.begin != symbol.begin, range.end != symbol.end))
        })
    }

    /// The entries of what is inlined at an address, innermost first, and last the function's own.
    pub fn inlined_at(
        &self,
        unit: UnitRef<Bytes>,
        function: UnitOffset,
        address: u64,
    ) -> Vec<UnitOffset> {
        let mut inlined = self.inlined.borrow_mut();
        let inlined = inlined.entry(function).or_insert_with(|| {
            let mut calls = Vec::new();
            _ = read_inlined(unit, function, &mut calls);
            calls.shrink_to_fit();
            calls
        });
        let here = inlined.iter().filter(|(range, _)| (range.begin..range.end).contains(&address));
        let mut entries: Vec<_> = here.rev().map(|&(_, entry)| entry).chain([function]).collect();
        entries.dedup();
        entries
    }

    pub fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        self.scopes[..self.scopes.partition_point(|&(from, _)| from <= entry)].last()?.1
    }
}

fn read_outline(
    unit: UnitRef<Bytes>,
    code: &mut Ranges,
    scopes: &mut Vec<(UnitOffset, Option<UnitOffset>)>,
) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(None)?;
    let mut buffer = DebuggingInformationEntry::null();
    let mut enclosing: Vec<(isize, UnitOffset)> = Vec::new();
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        enclosing.pop_if(|&mut (outer, _)| outer >= depth);
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        if abbreviation.tag() == gimli::DW_TAG_subprogram {
            read_ranges(unit, &mut entries, abbreviation, &mut buffer, code, offset)?;
        } else {
            entries.skip_attributes(abbreviation.attributes())?;
        }
        if is_scope(abbreviation.tag()) {
            let parent = enclosing.last().map(|&(_, parent)| parent);
            if scopes.last().and_then(|&(_, parent)| parent) != parent {
                scopes.push((offset, parent));
            }
            enclosing.push((depth, offset));
        }
    }
    Ok(())
}

fn is_scope(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_namespace
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_subprogram
    )
}

fn read_inlined(
    unit: UnitRef<Bytes>,
    function: UnitOffset,
    calls: &mut Ranges,
) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(Some(function))?;
    let mut buffer = DebuggingInformationEntry::null();
    loop {
        let offset = entries.next_offset();
        match entries.read_abbreviation()? {
            Some(call) if call.tag() == gimli::DW_TAG_inlined_subroutine => {
                read_ranges(unit, &mut entries, call, &mut buffer, calls, offset)?;
            }
            Some(other) => entries.skip_attributes(other.attributes())?,
            None => {}
        }
        if entries.next_depth() <= 0 {
            return Ok(());
        }
    }
}

/// Reads the attributes of the entry at `offset`, and adds its ranges of code, if it has any.
fn read_ranges(
    unit: UnitRef<Bytes>,
    entries: &mut EntriesRaw<Bytes>,
    abbreviation: &Abbreviation,
    buffer: &mut DebuggingInformationEntry<Bytes>,
    ranges: &mut Ranges,
    offset: UnitOffset,
) -> gimli::Result<()> {
    let attributes = abbreviation.attributes();
    if !attributes.iter().any(|a| matches!(a.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges)) {
        return entries.skip_attributes(attributes);
    }
    entries.read_attributes(attributes, &mut buffer.attrs)?;
    if let Ok(list) = unit.die_ranges(buffer) {
        add_ranges(ranges, list, offset);
    }
    Ok(())
}
