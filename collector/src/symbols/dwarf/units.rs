//! The compilation units of a module, opened on demand and dropped again when they grow too many.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, UnitOffset};
use hashbrown::HashMap;

use super::sections::Sections;
use super::split;
use super::unit::{Home, Unit};
use crate::symbols::bytes::Bytes;

/// About how many bytes the open units of a module may take.
const BUDGET: usize = 12 << 20;

pub struct Units {
    sections: Arc<Sections>,
    split: split::Finder,
    /// By [`Home`], where each unit starts.
    starts: [OnceCell<Vec<DebugInfoOffset>>; 2],
    /// `None` for a unit that can't be read.
    open: HashMap<(Home, DebugInfoOffset), Option<Rc<Unit>>>,
}

impl Units {
    #[expect(clippy::arc_with_non_send_sync, reason = "gimli keeps the supplement in an Arc")]
    pub fn new(sections: Sections, split: split::Finder) -> Self {
        Self {
            sections: Arc::new(sections),
            split,
            starts: Default::default(),
            open: HashMap::new(),
        }
    }

    pub fn sections(&self) -> &Sections {
        &self.sections
    }

    pub fn starts(&self, home: Home) -> &[DebugInfoOffset] {
        self.starts[home as usize].get_or_init(|| {
            let headers = self.file(home).into_iter().flat_map(|file| file.units());
            headers.map_while(|header| header.ok()?.debug_info_offset()).collect()
        })
    }

    /// Opens the unit with which a lookup starts. Only this drops other units, so a lookup loses none.
    pub fn enter(&mut self, start: DebugInfoOffset) -> Option<Rc<Unit>> {
        if !self.open.contains_key(&(Home::Main, start))
            && self.open.values().flatten().map(|unit| unit.memory()).sum::<usize>() > BUDGET
        {
            self.open.clear();
        }
        self.get(Home::Main, start)
    }

    /// The entry that an attribute in `from` refers to.
    pub fn follow(
        &mut self,
        from: &Rc<Unit>,
        reference: AttributeValue<Bytes>,
    ) -> Option<(Rc<Unit>, UnitOffset)> {
        let (home, offset) = match reference {
            AttributeValue::UnitRef(entry) => return Some((Rc::clone(from), entry)),
            AttributeValue::DebugInfoRef(offset) => match from.home() {
                Some(home) => (home, offset),
                None => return Some((Rc::clone(from), offset.to_unit_offset(&from.get().header)?)),
            },
            AttributeValue::DebugInfoRefSup(offset) => (Home::Supplement, offset),
            _ => return None,
        };
        let starts = self.starts(home);
        let start = *starts[..starts.partition_point(|&start| start <= offset)].last()?;
        let unit = self.get(home, start)?;
        let entry = offset.to_unit_offset(&unit.get().header)?;
        Some((unit, entry))
    }

    /// The declaration of an entry in `from`: the inline function of a copy, or the declaration of a
    /// definition.
    pub fn declaration(
        &mut self,
        from: &Rc<Unit>,
        entry: &DebuggingInformationEntry<Bytes>,
    ) -> Option<(Rc<Unit>, UnitOffset)> {
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        links.into_iter().find_map(|link| self.follow(from, entry.attr_value(link)?))
    }

    fn file(&self, home: Home) -> Option<&Arc<Sections>> {
        match home {
            Home::Main => Some(&self.sections),
            Home::Supplement => self.sections.sup.as_ref(),
        }
    }

    /// Opens a unit without keeping it.
    pub fn peek(&self, start: DebugInfoOffset) -> Option<Unit> {
        Unit::open(Arc::clone(&self.sections), Home::Main, start, &self.split)
    }

    pub fn get(&mut self, home: Home, start: DebugInfoOffset) -> Option<Rc<Unit>> {
        let file = Arc::clone(self.file(home)?);
        let open = || Unit::open(file, home, start, &self.split).map(Rc::new);
        self.open.entry((home, start)).or_insert_with(open).clone()
    }
}
