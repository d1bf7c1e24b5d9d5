//! Finds the tables that all else is read through, among the variables of jemalloc's module.

use std::ops::Range;

use super::bases::Bases;
use super::classes::Classes;
use super::rtree::Rtree;
use super::words::set_words;
use crate::allocators::host::Host;
use crate::process::Memory;
use crate::process::maps::{Mapping, mapping_at};
use crate::symbols::SymbolKind;

/// One of jemalloc's variables. The linker keeps the others near it.
pub const SIZE_TABLE: &str = "sz_index2size_tab";
/// Of a larger data segment, so much is searched. Without symbols that is its end, as libraries
/// are linked last.
const SEARCHED: u64 = 32 << 20;

pub struct Metadata {
    pub classes: Classes,
    pub bases: Bases,
    pub rtree: Rtree,
    /// What the variables point to in a base, besides arenas and the tree.
    pub tables: Vec<u64>,
}

impl Metadata {
    /// `None` if jemalloc has not started, or its layout is unknown.
    pub fn find(memory: &dyn Memory, mappings: &[Mapping], host: &Host) -> Option<Self> {
        let data = Vec::from_iter(host.module.data());
        let searched = data.iter().map(|segment| searched_part(segment, host));
        let variables = Vec::from_iter(searched.flat_map(|part| set_words(memory, part)));
        let classes = Classes::find(&variables)?;
        let may_lie = |address| {
            mapping_at(mappings, address).is_some_and(|it| it.writable && it.may_hold_pointers())
        };
        let pointers = variables.iter().map(|it| it.1);
        let bases = Bases::find(memory, pointers, classes.sizes.len(), may_lie)?;
        let rtree = Rtree::find(memory, &variables, &data, &bases)?;
        let tables = variables.iter().filter(|it| !rtree.root.contains(&it.0)).map(|it| it.1);
        let tables = tables.filter(|&it| bases.is_table(it)).collect();
        Some(Self { classes, bases, rtree, tables })
    }

    /// How many classes are small.
    pub fn small_count(&self) -> usize {
        self.classes.small_count(self.rtree.page_size())
    }
}

fn searched_part(segment: &Range<u64>, host: &Host) -> Range<u64> {
    let table = host.symbol(SymbolKind::Variable, SIZE_TABLE);
    let end =
        table.map_or(segment.end, |it| it.start.saturating_add(SEARCHED / 2).min(segment.end));
    end.saturating_sub(SEARCHED).max(segment.start)..end
}
