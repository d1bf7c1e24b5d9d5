//! One entry of debug information (a DIE), with its module and unit.

use std::rc::Rc;

use gimli::{DwAt, DwTag, UnitOffset};

use super::model::SourceId;
use crate::symbols::dwarf::unit::Unit;
pub use crate::symbols::dwarf::walk::Attributes;
use crate::symbols::dwarf::walk::walk;

/// The most children of one entry that are read.
const MOST_CHILDREN: usize = 4096;
const LONGEST_NAME: usize = 4096;

#[derive(Clone)]
pub struct Entry {
    pub source: SourceId,
    pub unit: Rc<Unit>,
    pub offset: UnitOffset,
}

pub fn number(attributes: &Attributes, name: DwAt) -> Option<u64> {
    let value = attributes.attr(name)?;
    value.udata_value().or_else(|| Some(value.sdata_value()? as u64))
}

pub fn is_record(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}

pub fn is_declaration(attributes: &Attributes) -> bool {
    attributes.attr(gimli::DW_AT_declaration).is_some()
}

impl Entry {
    /// Another entry in the same unit.
    pub fn at(&self, offset: UnitOffset) -> Self {
        Self { offset, ..self.clone() }
    }

    pub fn read(&self) -> Option<Attributes> {
        self.unit.get().entry(self.offset).ok()
    }

    /// The name among `attributes`, which are those of any entry in its unit.
    pub fn name(&self, attributes: &Attributes) -> Option<String> {
        let name = self.unit.get().attr_string(attributes.attr_value(gimli::DW_AT_name)?);
        let mut name = name.ok()?.text().ok()?;
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        Some(name)
    }

    /// All children but methods. A damaged child ends the list.
    pub fn children(&self) -> Vec<Attributes> {
        let (unit, mut found) = (self.unit.get(), Vec::new());
        if let Ok(mut tree) = unit.entries_tree(Some(self.offset))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while found.len() < MOST_CHILDREN
                && let Ok(Some(child)) = children.next()
            {
                let child = child.entry();
                found.extend((child.tag() != gimli::DW_TAG_subprogram).then(|| child.clone()));
            }
        }
        found
    }

    /// Visits the entries of its unit whose tags are `wanted`, up to any damage.
    pub fn scan(&self, wanted: fn(DwTag) -> bool, mut visit: impl FnMut(&Attributes)) {
        let visit = |entry: &Attributes| {
            if wanted(entry.tag) {
                visit(entry);
            }
        };
        walk(self.unit.get(), None, |kind| wanted(kind.tag()), visit);
    }
}
