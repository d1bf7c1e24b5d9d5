//! An ELF symbol table. An address gets a name only from a symbol whose size covers it.

use std::ops::Range;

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
/// No symbol with a longer name is looked for by its name.
const LONGEST_RAW_NAME: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    Function,
    Variable,
    /// Its address counts from the start of its module's thread-local block.
    ThreadLocal,
}

/// A symbol as the linker knows it.
#[derive(Clone, Debug)]
pub struct RawSymbol {
    /// Not demangled. Empty if it is very long.
    pub name: String,
    /// What a compiler has added to the name, such as `.0`, `.cold` or `.llvm.123`.
    pub suffix: String,
    pub kind: SymbolKind,
    pub range: Range<u64>,
}

impl RawSymbol {
    /// Whether it has the rare paths of the function with the same name.
    pub fn is_cold_part(&self) -> bool {
        self.suffix.contains(".cold")
    }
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
            if defined_kind(symbol) == Some(kind) && size > 0 {
                let (start, name) = (symbol.st_value(LittleEndian), symbol.st_name(LittleEndian));
                let (local, weak) = (symbol.is_local(), symbol.is_weak());
                symbols.push(Entry { start, size, name, local, weak });
            }
        }
        symbols.sort_unstable_by_key(|symbol| symbol.start);
        (!symbols.is_empty()).then_some(Self { symbols, names })
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.symbols.iter().map(|it| it.start..it.start.saturating_add(it.size.into()))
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

fn defined_kind(symbol: &Sym64<LittleEndian>) -> Option<SymbolKind> {
    match symbol.st_type() {
        _ if symbol.is_undefined(LittleEndian) => None,
        elf::STT_FUNC | elf::STT_GNU_IFUNC => Some(SymbolKind::Function),
        elf::STT_OBJECT => Some(SymbolKind::Variable),
        elf::STT_TLS => Some(SymbolKind::ThreadLocal),
        _ => None,
    }
}

/// The symbols of a table whose names end with one of `ends`.
pub fn ending_with(mut entries: Bytes, names: Bytes, ends: &[&str]) -> Vec<RawSymbol> {
    let mut defined = Vec::new();
    while let Ok(entry) = entries.read_u8_array::<[u8; size_of::<Sym64<LittleEndian>>()]>() {
        let Ok((symbol, _)) = object::from_bytes::<Sym64<LittleEndian>>(&entry) else { break };
        let start = symbol.st_value(LittleEndian);
        let range = start..start.saturating_add(symbol.st_size(LittleEndian));
        defined.extend(defined_kind(symbol).map(|it| (symbol.st_name(LittleEndian), it, range)));
    }
    // So that the names are read once, from first to last.
    defined.sort_unstable_by_key(|it| it.0);
    let mut buffer = [0; LONGEST_RAW_NAME];
    let wanted = defined.into_iter().filter_map(|(offset, kind, range)| {
        let mut rest = names.clone();
        rest.skip(offset as usize).ok()?;
        let name = &mut buffer[..rest.len().min(LONGEST_RAW_NAME)];
        rest.read_slice(name).ok()?;
        let name = &name[..memchr::memchr2(0, b'@', name).unwrap_or(0)];
        let (name, suffix) = name.split_at(memchr::memchr(b'.', name).unwrap_or(name.len()));
        (ends.iter().any(|end| name.ends_with(end.as_bytes()))).then(|| RawSymbol {
            name: String::from_utf8_lossy(name).into(),
            suffix: String::from_utf8_lossy(suffix).into(),
            kind,
            range,
        })
    });
    wanted.collect()
}
