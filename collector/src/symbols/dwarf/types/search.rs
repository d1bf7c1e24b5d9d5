//! Finds the variable at an address.
//!
//! No table of DWARF leads from a variable's address to its unit. But the address stands in the
//! unit's bytes, and searching those is far quicker than parsing them.

use gimli::{DebugInfoOffset, Operation, Reader, Section};
use memchr::memmem;

use super::entry::{Attributes, Entry};
use super::index::Storage;
use super::{DebugTypes, SourceId, TypeKey};
use crate::symbols::bytes::Bytes;
use crate::symbols::dwarf::unit::UnitFile;

/// How many bytes are searched in the time that one is parsed.
const SEARCH_SPEED: usize = 16;
/// A larger unit is not searched.
const LARGEST_UNIT: usize = 256 << 20;
/// The most units that are tried for one variable.
const MOST_TRIED: usize = 8;

impl DebugTypes {
    /// The type of the variable that starts there.
    pub fn variable(&mut self, source: SourceId, storage: Storage) -> Option<TypeKey> {
        loop {
            let mentions = self.sources[source].index.mentions.get(&storage).cloned();
            for start in mentions.unwrap_or_default() {
                self.parse_variables(source, start);
            }
            if let Some(entry) = self.sources[source].index.variables.get(&storage).cloned() {
                let (entry, attributes) = self.with(entry, gimli::DW_AT_type)?;
                return self.type_of(&entry, &attributes);
            }
            self.search_next_unit(source)?;
        }
    }

    fn search_next_unit(&mut self, id: SourceId) -> Option<()> {
        (!self.is_spent()).then_some(())?;
        let source = &mut self.sources[id];
        let (sections, index) = (&source.dwarf.units.sections, &mut source.index);
        let start = *source.dwarf.units.starts(UnitFile::Main).get(index.searched)?;
        index.searched += 1;
        let header = sections.unit_header(start).ok()?;
        let mut note = |storage: Storage| {
            let units = index.mentions.entry(storage).or_default();
            units.extend((units.len() < MOST_TRIED && !units.contains(&start)).then_some(start));
        };

        let length = header.length_including_self();
        let bytes = part(sections.debug_info.reader(), start.0, length).unwrap_or_default();
        self.spent += bytes.len() / SEARCH_SPEED;
        // An expression is its length, an operation and here an operand of eight bytes.
        let operands = |head: &'static [u8; 2]| {
            let after =
                memmem::find_iter(&bytes, head).filter_map(|at| bytes[at + 2..].first_chunk());
            after.map(|operand| u64::from_le_bytes(*operand))
        };
        operands(&[9, gimli::DW_OP_addr.0]).map(Storage::Static).for_each(&mut note);
        operands(&[10, gimli::DW_OP_const8u.0]).map(Storage::ThreadLocal).for_each(&mut note);

        // DWARF 5 can keep addresses in a table, whose length stands eight bytes before it.
        let addresses = sections.debug_addr.reader();
        let table = || {
            let base = sections.unit(header).ok()?.addr_base.0;
            let length = part(addresses, base.checked_sub(8)?, 4)?;
            let length = u32::from_le_bytes(*length.first_chunk()?) as usize;
            part(addresses, base, length.checked_sub(4)?)
        };
        if let Some(table) = (!addresses.is_empty()).then(table).flatten() {
            self.spent += table.len();
            let words = table.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            let is_data = |&address: &u64| source.dwarf.listed.at(address).next().is_none();
            words.filter(is_data).map(Storage::Static).for_each(note);
        }
        Some(())
    }

    fn parse_variables(&mut self, source: SourceId, start: DebugInfoOffset) {
        if !self.sources[source].index.parsed.contains(&start)
            && let Some(root) = self.enter(source, start)
        {
            let index = &mut self.sources[source].index;
            index.parsed.insert(start);
            let is_variable = |tag| tag == gimli::DW_TAG_variable;
            root.scan(is_variable, |variable| {
                index
                    .variables
                    .extend(storage(&root, variable).map(|it| (it, root.at(variable.offset))));
            });
        }
    }
}

fn part(section: &Bytes, start: usize, length: usize) -> Option<Vec<u8>> {
    let mut rest = section.clone();
    rest.skip(start).ok().filter(|()| length <= LARGEST_UNIT)?;
    Some(rest.split(length).ok()?.to_slice().ok()?.into_owned())
}

fn storage(entry: &Entry, variable: &Attributes) -> Option<Storage> {
    let unit = entry.unit.get();
    let expression = variable.attr_value(gimli::DW_AT_location)?.exprloc_value()?;
    let mut operations = expression.operations(unit.encoding());
    match (operations.next().ok()??, operations.next().ok()?) {
        (Operation::Address { address }, None) => Some(Storage::Static(address)),
        (Operation::AddressIndex { index }, None) => unit.address(index).ok().map(Storage::Static),
        (Operation::UnsignedConstant { value }, Some(Operation::TLS)) => {
            Some(Storage::ThreadLocal(value))
        }
        _ => None,
    }
}
