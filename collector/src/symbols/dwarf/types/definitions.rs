//! Finds a module's records by name, for a type that a unit only declares, and by size.

use gimli::UnitOffset;
use hashbrown::HashMap;

use super::entry::{Entry, is_declaration, is_record, number};
use super::index::{Definition, Definitions};
use super::{DebugTypes, SourceId, TypeKey};
use crate::symbols::dwarf::unit::UnitFile;

/// How many bytes of a module's units are read for definitions.
const BUDGET: usize = 16 << 20;
/// The most definitions that are kept for one name, and for one size.
const MOST_OF_A_NAME: usize = 8;
const MOST_OF_A_SIZE: usize = 1024;

impl DebugTypes {
    /// `None` if the module has records of that name in several sizes.
    pub(super) fn definition(&mut self, declaration: &Entry, name: &str) -> Option<Entry> {
        let source = declaration.source;
        let own_name = declaration.name(&declaration.read()?)?;
        let listed = self.definitions(source).by_name.get(&own_name)?.clone();
        let mut found = listed.into_iter().filter_map(|definition| {
            let entry = self.enter(source, definition.unit)?.at(definition.offset);
            (self.scoped_name(&entry)? == name).then_some(entry)
        });
        found.next().filter(|_| found.next().is_none())
    }

    /// The module's records of this size, but for the inner ones of C++'s library.
    pub fn records_of_size(&mut self, source: SourceId, size: u64) -> Vec<TypeKey> {
        let listed = self.definitions(source).by_size.get(&size).cloned().unwrap_or_default();
        let keys = listed.into_iter().filter_map(|definition| {
            let entry = self.enter(source, definition.unit)?.at(definition.offset);
            Some(self.key(entry))
        });
        keys.collect()
    }

    fn definitions(&mut self, id: SourceId) -> &Definitions {
        let source = &mut self.sources[id];
        source.index.definitions.get_or_insert_with(|| {
            let (units, mut all, mut spent) = (&source.dwarf.units, Definitions::default(), 0);
            let starts = units.starts(UnitFile::Main).iter();
            for (start, unit) in starts.filter_map(|&it| Some((it, units.peek(it)?))) {
                spent += unit.get().header.length_including_self();
                if spent > BUDGET {
                    break;
                }
                let root = Entry { source: id, offset: UnitOffset(0), unit: unit.into() };
                for (name, offset, size) in records(&root) {
                    all.add(name, Definition { unit: start, offset, size });
                }
            }
            self.spent += spent.min(BUDGET);
            all
        })
    }
}

impl Definitions {
    fn add(&mut self, name: String, definition: Definition) {
        let is_inner = name.starts_with("__") || name.starts_with('_') && name.contains('<');
        let namesakes = self.by_name.entry(name).or_default();
        if namesakes.len() < MOST_OF_A_NAME && namesakes.iter().all(|it| it.size != definition.size)
        {
            namesakes.push(definition);
            let alike = self.by_size.entry(definition.size).or_default();
            alike.extend((alike.len() < MOST_OF_A_SIZE && !is_inner).then_some(definition));
        }
    }
}

/// The name, place and size of each record in a unit. One without a name goes by its typedef.
fn records(root: &Entry) -> Vec<(String, UnitOffset, u64)> {
    let (mut found, mut unnamed, mut aliases) = (Vec::new(), HashMap::new(), Vec::new());
    let is_wanted = |tag| is_record(tag) || tag == gimli::DW_TAG_typedef;
    root.scan(is_wanted, |entry| {
        if entry.tag() == gimli::DW_TAG_typedef {
            if let Some(gimli::AttributeValue::UnitRef(to)) = entry.attr_value(gimli::DW_AT_type) {
                aliases.push((entry.offset, to));
            }
        } else if !is_declaration(entry)
            && let Some(size) = number(entry, gimli::DW_AT_byte_size)
        {
            match root.name(entry) {
                Some(name) => found.push((name, entry.offset, size)),
                None => _ = unnamed.insert(entry.offset, size),
            }
        }
    });
    found.extend(aliases.into_iter().filter_map(|(offset, to)| {
        let size = unnamed.remove(&to)?;
        Some((root.name(&root.at(offset).read()?)?, offset, size))
    }));
    found
}
