//! Which function of a unit holds an address, what was inlined there, and how scopes nest.

use std::cell::RefCell;

use gimli::{Abbreviation, DwTag, Range, UnitOffset, UnitRef};
use hashbrown::HashMap;

use super::address_map::{AddressMap, add_ranges};
use super::walk::{Attributes, walk};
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
        let (mut code, mut scopes) = (Vec::new(), Vec::<(UnitOffset, Option<UnitOffset>)>::new());
        // The scopes around the current entry, each with its depth.
        let mut enclosing: Vec<(isize, UnitOffset)> = Vec::new();
        walk(unit, None, has_code(gimli::DW_TAG_subprogram), |entry| {
            add_code(&mut code, unit, entry);
            while enclosing.pop_if(|&mut (outer, _)| outer >= entry.depth).is_some() {}
            if is_scope(entry.tag) {
                let parent = enclosing.last().map(|&(_, parent)| parent);
                if scopes.last().and_then(|&(_, parent)| parent) != parent {
                    scopes.push((entry.offset, parent));
                }
                enclosing.push((entry.depth, entry.offset));
            }
        });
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
            let is_call = has_code(gimli::DW_TAG_inlined_subroutine);
            walk(unit, Some(function), is_call, |entry| add_code(&mut calls, unit, entry));
            calls.shrink_to_fit();
            calls
        });
        let here = inlined.iter().filter(|(range, _)| (range.begin..range.end).contains(&address));
        let mut entries: Vec<_> = here.rev().map(|&(_, entry)| entry).chain([function]).collect();
        entries.dedup();
        entries
    }

    /// The namespace, type or function that holds an entry.
    pub fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        self.scopes[..self.scopes.partition_point(|&(from, _)| from <= entry)].last()?.1
    }
}

fn is_scope(tag: DwTag) -> bool {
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

/// A test for the entries that have this tag and ranges of code.
fn has_code(tag: DwTag) -> impl Fn(&Abbreviation) -> bool {
    let is_range = |name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges);
    move |kind| kind.tag() == tag && kind.attributes().iter().any(|it| is_range(it.name()))
}

fn add_code(ranges: &mut Ranges, unit: UnitRef<Bytes>, entry: &Attributes) {
    if !entry.attrs.is_empty()
        && let Ok(list) = unit.die_ranges(entry)
    {
        add_ranges(ranges, list, entry.offset);
    }
}
