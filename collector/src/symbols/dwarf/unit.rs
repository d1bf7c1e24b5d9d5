//! One compilation unit, with tables that are built at their first use.

use std::cell::OnceCell;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, UnitOffset, UnitRef};

use super::functions::Functions;
use super::lines::{self, Lines};
use super::split;
use crate::symbols::bytes::Bytes;
use crate::symbols::call::Place;
use crate::symbols::elf::Sections;

/// Roughly what the abbreviations and the file names of a unit take.
const HEADERS_MEMORY: usize = 64 << 10;
/// Roughly what the caches of a split unit's own file take.
const SPLIT_MEMORY: usize = 256 << 10;

/// The file that a unit is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum UnitFile {
    Main,
    /// The file into which dwz has moved what several modules share.
    Supplement,
}

pub struct Unit {
    sections: Arc<Sections>,
    file: UnitFile,
    /// The unit in the linked file. It has the lines, and the entries unless they are split off.
    linked: gimli::Unit<Bytes>,
    split: Option<(Sections, gimli::Unit<Bytes>)>,
    functions: OnceCell<Functions>,
    lines: OnceCell<Lines>,
}

impl Unit {
    pub fn open(
        sections: Arc<Sections>,
        file: UnitFile,
        start: DebugInfoOffset,
        finder: &split::Finder,
    ) -> Option<Self> {
        let linked = sections.unit(sections.unit_header(start).ok()?).ok()?;
        let split = finder.find(linked.unit_ref(&sections));
        let (functions, lines) = (OnceCell::new(), OnceCell::new());
        Some(Self { sections, file, linked, split, functions, lines })
    }

    /// The unit with the entries.
    pub fn get(&self) -> UnitRef<'_, Bytes> {
        self.split.as_ref().map_or(self.linked(), |(sections, unit)| unit.unit_ref(sections))
    }

    /// Its entries are split off, and were not found.
    pub fn lacks_entries(&self) -> bool {
        self.linked.dwo_id.is_some() && self.split.is_none()
    }

    /// `None` if the entries are split off.
    pub fn file(&self) -> Option<UnitFile> {
        self.split.is_none().then_some(self.file)
    }

    /// What tells it from the module's other units.
    pub fn identity(&self) -> (UnitFile, Option<DebugInfoOffset>) {
        (self.file, self.linked.header.debug_info_offset())
    }

    pub fn memory(&self) -> usize {
        HEADERS_MEMORY
            + self.split.as_ref().map_or(0, |_| SPLIT_MEMORY)
            + self.functions.get().map_or(0, Functions::memory)
            + self.lines.get().map_or(0, Lines::memory)
    }

    /// See [`Lines::place`].
    pub fn place(&self, address: u64, start: Option<u64>, declared: Option<u32>) -> Option<Place> {
        let lines = self.lines.get_or_init(|| Lines::read(&self.linked));
        lines.place(self.linked(), address, start, declared)
    }

    /// Where an inlined function was called.
    pub fn call_site(&self, entry: UnitOffset) -> Option<Place> {
        let entry = self.get().entry(entry).ok()?;
        let number =
            |name| entry.attr(name).and_then(|attr| attr.udata_value()).unwrap_or(0) as u32;
        let AttributeValue::FileIndex(file) = entry.attr_value(gimli::DW_AT_call_file)? else {
            return None;
        };
        Some(Place {
            file: lines::file_path(self.linked(), file),
            line: number(gimli::DW_AT_call_line),
            column: number(gimli::DW_AT_call_column),
        })
    }

    fn linked(&self) -> UnitRef<'_, Bytes> {
        self.linked.unit_ref(&self.sections)
    }

    pub fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| Functions::read(self.get()))
    }
}
