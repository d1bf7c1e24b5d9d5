//! One entry of debug information, and the ways from it to others.

use std::rc::Rc;

use gimli::{DebuggingInformationEntry, DwAt, DwTag, UnitOffset};

use super::{DebugTypes, SourceId, TypeKey};
use crate::symbols::dwarf::Bytes;
use crate::symbols::dwarf::unit::Unit;

pub type Attributes = DebuggingInformationEntry<Bytes>;

/// The most children of one entry that are read.
const MOST_CHILDREN: usize = 4096;
/// The most scopes in a name, and declarations behind an entry.
const MOST_STEPS: usize = 16;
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
    /// Another in the same unit.
    pub fn at(&self, offset: UnitOffset) -> Self {
        Self { offset, ..self.clone() }
    }

    pub fn read(&self) -> Option<Attributes> {
        self.unit.get().entry(self.offset).ok()
    }

    /// `attributes` are from its unit.
    pub fn name(&self, attributes: &Attributes) -> Option<String> {
        let name = self.unit.get().attr_string(attributes.attr_value(gimli::DW_AT_name)?);
        let mut name = name.ok()?.text().ok()?;
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        Some(name)
    }

    /// All but methods. A damaged one ends the list.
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
    pub fn scan(&self, wanted: fn(DwTag) -> bool, mut visit: impl FnMut(UnitOffset, &Attributes)) {
        let (unit, mut buffer) = (self.unit.get(), Attributes::null());
        let mut walk = || -> gimli::Result<()> {
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let offset = entries.next_offset();
                match entries.read_abbreviation()? {
                    Some(kind) if wanted(kind.tag()) => {
                        entries.read_attributes(kind.attributes(), &mut buffer.attrs)?;
                        visit(offset, &buffer);
                    }
                    Some(kind) => entries.skip_attributes(kind.attributes())?,
                    None => {}
                }
            }
            Ok(())
        };
        _ = walk();
    }
}

impl DebugTypes {
    /// Where an attribute leads. `attributes` are from the unit of `from`.
    pub(super) fn follow(
        &mut self,
        from: &Entry,
        attributes: &Attributes,
        name: DwAt,
    ) -> Option<Entry> {
        let units = &mut self.sources[from.source].dwarf.units;
        let (unit, offset) = units.follow(&from.unit, attributes.attr_value(name)?)?;
        Some(Entry { source: from.source, unit, offset })
    }

    pub(super) fn type_of(&mut self, from: &Entry, attributes: &Attributes) -> Option<TypeKey> {
        let entry = self.follow(from, attributes, gimli::DW_AT_type)?;
        Some(self.key(entry))
    }

    /// The entry itself, or else the nearest of its declarations, that has the attribute.
    pub(super) fn with(&mut self, mut entry: Entry, name: DwAt) -> Option<(Entry, Attributes)> {
        for _ in 0..MOST_STEPS {
            let attributes = entry.read()?;
            if attributes.attr(name).is_some() {
                return Some((entry, attributes));
            }
            entry = (self.follow(&entry, &attributes, gimli::DW_AT_abstract_origin))
                .or_else(|| self.follow(&entry, &attributes, gimli::DW_AT_specification))?;
        }
        None
    }

    /// A record's name with its namespaces and classes.
    pub(super) fn scoped_name(&mut self, entry: &Entry) -> Option<String> {
        let declared = self.follow(entry, &entry.read()?, gimli::DW_AT_specification);
        let (mut entry, attributes) =
            self.with(declared.unwrap_or_else(|| entry.clone()), gimli::DW_AT_name)?;
        let mut parts = vec![entry.name(&attributes)?];
        while parts.len() < MOST_STEPS
            && let Some(parent) = entry.unit.parent(entry.offset)
        {
            entry = entry.at(parent);
            let attributes = entry.read()?;
            match (attributes.tag(), entry.name(&attributes)) {
                (gimli::DW_TAG_subprogram, _) => break,
                (gimli::DW_TAG_namespace, None) => parts.push("(anonymous namespace)".into()),
                (_, name) => parts.extend(name),
            }
        }
        parts.reverse();
        Some(parts.join("::"))
    }
}
