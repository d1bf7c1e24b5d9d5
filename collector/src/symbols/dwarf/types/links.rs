//! Follows the references from one entry to another.

use gimli::DwAt;

use super::entry::{Attributes, Entry};
use super::{DebugTypes, TypeKey};

/// The most scopes in a name.
const MOST_SCOPES: usize = 16;

impl DebugTypes {
    /// The entry that an attribute refers to. `of` are the attributes of an entry in `from`'s unit.
    pub(super) fn follow(&mut self, from: &Entry, of: &Attributes, name: DwAt) -> Option<Entry> {
        let units = &mut self.sources[from.source].dwarf.units;
        let (unit, offset) = units.follow(&from.unit, of.attr_value(name)?)?;
        Some(Entry { source: from.source, unit, offset })
    }

    pub(super) fn type_of(&mut self, from: &Entry, attributes: &Attributes) -> Option<TypeKey> {
        let entry = self.follow(from, attributes, gimli::DW_AT_type)?;
        Some(self.key(entry))
    }

    /// The entry itself, or else the nearest of its declarations, that has the attribute.
    pub(super) fn with(&mut self, entry: Entry, name: DwAt) -> Option<(Entry, Attributes)> {
        let Entry { source, unit, offset } = entry;
        let units = &mut self.sources[source].dwarf.units;
        let ((unit, offset), attributes) = units.with((unit, offset), name)?;
        Some((Entry { source, unit, offset }, attributes))
    }

    /// A record's name with its namespaces and classes.
    pub(super) fn scoped_name(&mut self, entry: &Entry) -> Option<String> {
        let declared = self.follow(entry, &entry.read()?, gimli::DW_AT_specification);
        let (mut entry, attributes) =
            self.with(declared.unwrap_or_else(|| entry.clone()), gimli::DW_AT_name)?;
        let mut parts = vec![entry.name(&attributes)?];
        while parts.len() < MOST_SCOPES
            && let Some(parent) = entry.unit.functions().parent(entry.offset)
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
