//! The compilation units of a module, opened on demand and dropped again when they grow too many.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, UnitOffset};
use hashbrown::HashMap;

use super::split;
use super::unit::{Unit, UnitFile};
use super::walk::Attributes;
use crate::symbols::bytes::Bytes;
use crate::symbols::elf::Sections;

/// An entry of debug information, and its unit.
pub type EntryRef = (Rc<Unit>, UnitOffset);

/// The most declarations behind an entry. Damaged ones can refer to each other in a circle.
const MOST_LINKS: usize = 16;
/// About how many bytes the open units of a module may take.
const BUDGET: usize = 12 << 20;

pub struct Units {
    pub sections: Arc<Sections>,
    split: split::Finder,
    /// By [`UnitFile`], where each unit starts.
    starts: [OnceCell<Vec<DebugInfoOffset>>; 2],
    /// `None` for a unit that can't be read.
    open: HashMap<(UnitFile, DebugInfoOffset), Option<Rc<Unit>>>,
}

impl Units {
    #[expect(clippy::arc_with_non_send_sync, reason = "gimli keeps the supplement in an Arc")]
    pub fn new(sections: Sections, split: split::Finder) -> Self {
        let sections = Arc::new(sections);
        Self { sections, split, starts: Default::default(), open: HashMap::new() }
    }

    pub fn starts(&self, which: UnitFile) -> &[DebugInfoOffset] {
        self.starts[which as usize].get_or_init(|| {
            let headers = self.sections_of(which).into_iter().flat_map(|file| file.units());
            headers.map_while(|header| header.ok()?.debug_info_offset()).collect()
        })
    }

    /// Opens the unit with which a lookup starts. Only this drops other units, so a lookup loses none.
    pub fn enter(&mut self, start: DebugInfoOffset) -> Option<Rc<Unit>> {
        if !self.open.contains_key(&(UnitFile::Main, start))
            && self.open.values().flatten().map(|unit| unit.memory()).sum::<usize>() > BUDGET
        {
            self.open.clear();
        }
        self.get(UnitFile::Main, start)
    }

    /// The entry that an attribute in `from` refers to.
    pub fn follow(&mut self, from: &Rc<Unit>, link: AttributeValue<Bytes>) -> Option<EntryRef> {
        let (which, offset) = match link {
            AttributeValue::UnitRef(entry) => return Some((Rc::clone(from), entry)),
            AttributeValue::DebugInfoRef(offset) => match from.file() {
                Some(which) => (which, offset),
                None => return Some((Rc::clone(from), offset.to_unit_offset(&from.get().header)?)),
            },
            AttributeValue::DebugInfoRefSup(offset) => (UnitFile::Supplement, offset),
            _ => return None,
        };
        let starts = self.starts(which);
        let start = *starts[..starts.partition_point(|&start| start <= offset)].last()?;
        let unit = self.get(which, start)?;
        let entry = offset.to_unit_offset(&unit.get().header)?;
        Some((unit, entry))
    }

    /// The declaration of an entry in `from`: the inline function of a copy, or the declaration of a
    /// definition.
    pub fn declaration(&mut self, from: &Rc<Unit>, entry: &Attributes) -> Option<EntryRef> {
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        links.into_iter().find_map(|link| self.follow(from, entry.attr_value(link)?))
    }

    /// The entry itself, or else the nearest of its declarations, that has the attribute.
    pub fn with(&mut self, mut entry: EntryRef, name: DwAt) -> Option<(EntryRef, Attributes)> {
        for _ in 0..MOST_LINKS {
            let attributes = entry.0.get().entry(entry.1).ok()?;
            if attributes.attr(name).is_some() {
                return Some((entry, attributes));
            }
            entry = self.declaration(&entry.0, &attributes)?;
        }
        None
    }

    fn sections_of(&self, which: UnitFile) -> Option<&Arc<Sections>> {
        match which {
            UnitFile::Main => Some(&self.sections),
            UnitFile::Supplement => self.sections.sup.as_ref(),
        }
    }

    /// Opens a unit without keeping it.
    pub fn peek(&self, start: DebugInfoOffset) -> Option<Unit> {
        Unit::open(Arc::clone(&self.sections), UnitFile::Main, start, &self.split)
    }

    pub fn get(&mut self, which: UnitFile, start: DebugInfoOffset) -> Option<Rc<Unit>> {
        let file = Arc::clone(self.sections_of(which)?);
        let open = || Unit::open(file, which, start, &self.split).map(Rc::new);
        self.open.entry((which, start)).or_insert_with(open).clone()
    }
}
