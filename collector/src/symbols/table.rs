//! An ELF symbol table. An address gets a name only from a symbol whose size covers it.

use gimli::Reader;
use itertools::Itertools;
use object::LittleEndian;
use object::elf::{self, Sym64};
use object::read::elf::Sym;

use super::aliases::Alias;
use super::bytes::Bytes;
use super::elf::Elf;

/// The most names that are read for one address.
const ALIASES_COMPARED: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    Function,
    Variable,
    /// Its address counts from the start of its module's thread-local block.
    ThreadLocal,
}

struct Entry {
    start: u64,
    size: u32,
    name: u32,
    local: bool,
    weak: bool,
}

pub struct SymbolTable {
    /// Sorted by address.
    symbols: Vec<Entry>,
    names: Bytes,
}

impl SymbolTable {
    pub fn full(elf: &Elf, kind: SymbolKind) -> Option<Self> {
        Self::read(elf.section(".symtab")?, elf.section(".strtab")?, kind)
    }

    pub fn exports(elf: &Elf, kind: SymbolKind) -> Option<Self> {
        Self::read(elf.section(".dynsym")?, elf.section(".dynstr")?, kind)
    }

    fn read(mut entries: Bytes, names: Bytes, kind: SymbolKind) -> Option<Self> {
        let mut symbols = Vec::new();
        while let Ok(entry) = entries.read_u8_array::<[u8; size_of::<Sym64<LittleEndian>>()]>() {
            let (symbol, _) = object::from_bytes::<Sym64<LittleEndian>>(&entry).ok()?;
            let size = u32::try_from(symbol.st_size(LittleEndian)).unwrap_or(0);
            let is_wanted = match kind {
                SymbolKind::Function => {
                    matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                }
                SymbolKind::Variable => symbol.st_type() == elf::STT_OBJECT,
                SymbolKind::ThreadLocal => symbol.st_type() == elf::STT_TLS,
            };
            if is_wanted && size > 0 && !symbol.is_undefined(LittleEndian) {
                let (start, name) = (symbol.st_value(LittleEndian), symbol.st_name(LittleEndian));
                let (local, weak) = (symbol.is_local(), symbol.is_weak());
                symbols.push(Entry { start, size, name, local, weak });
            }
        }
        symbols.sort_unstable_by_key(|symbol| symbol.start);
        (!symbols.is_empty()).then_some(Self { symbols, names })
    }

    pub fn all_names(&self) -> impl Iterator<Item = String> {
        self.symbols.iter().filter_map(|it| self.names.string_at(it.name as usize).ok())
    }

    /// All names for an address. The first is the one that a programmer would have written.
    pub fn aliases(&self, address: u64) -> Vec<Alias> {
        let before = &self.symbols[..self.symbols.partition_point(|it| it.start <= address)];
        let Some(&Entry { start, .. }) = before.last() else { return Vec::new() };
        let aliases = before.iter().rev().take(ALIASES_COMPARED).take_while(|it| it.start == start);
        let aliases = aliases.filter(|it| address - start < it.size.into()).filter_map(|symbol| {
            let name = self.names.string_at(symbol.name as usize).ok()?;
            let range = start..start.saturating_add(symbol.size.into());
            Alias::new(&name, range, symbol.local, symbol.weak)
        });
        aliases.sorted_by(|a, b| a.rank().cmp(&b.rank())).collect()
    }
}
