//! An ELF symbol table. An address gets a name only from a function whose size covers it.

use gimli::Reader;
use object::LittleEndian;
use object::elf::{self, Sym64};
use object::read::elf::Sym;

use super::bytes::Bytes;
use super::elf::Elf;

/// More names than this for one address are folded identical code, where any is as good.
const ALIASES_COMPARED: usize = 32;

struct Function {
    start: u64,
    size: u32,
    name: u32,
    local: bool,
}

pub struct SymbolTable {
    /// Sorted by address.
    functions: Vec<Function>,
    names: Bytes,
}

impl SymbolTable {
    pub fn full(elf: &Elf) -> Option<Self> {
        Self::read(elf.section(".symtab")?, elf.section(".strtab")?)
    }

    pub fn exports(elf: &Elf) -> Option<Self> {
        Self::read(elf.section(".dynsym")?, elf.section(".dynstr")?)
    }

    fn read(mut entries: Bytes, names: Bytes) -> Option<Self> {
        let mut functions = Vec::new();
        while let Ok(entry) = entries.read_u8_array::<[u8; size_of::<Sym64<LittleEndian>>()]>() {
            let (symbol, _) = object::from_bytes::<Sym64<LittleEndian>>(&entry).ok()?;
            let size = u32::try_from(symbol.st_size(LittleEndian)).unwrap_or(0);
            let is_code = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            if is_code && size > 0 && !symbol.is_undefined(LittleEndian) {
                let (start, name) = (symbol.st_value(LittleEndian), symbol.st_name(LittleEndian));
                functions.push(Function { start, size, name, local: symbol.is_local() });
            }
        }
        functions.sort_unstable_by_key(|function| function.start);
        (!functions.is_empty()).then_some(Self { functions, names })
    }

    /// Of several names for the function, the one that a programmer would have written.
    pub fn name(&self, address: u64) -> Option<String> {
        let before = &self.functions[..self.functions.partition_point(|f| f.start <= address)];
        let start = before.last()?.start;
        let aliases = before.iter().rev().take(ALIASES_COMPARED).take_while(|f| f.start == start);
        let ranked = aliases.filter(|f| address - start < f.size.into()).filter_map(|function| {
            let name = self.names.string_at(function.name as usize).ok()?;
            let (bare, version) = name.split_once('@').unwrap_or((&name, "@"));
            let obsolete = !version.starts_with('@');
            let underscores = bare.bytes().take_while(|&byte| byte == b'_').count();
            let rank = (function.local, underscores, obsolete, bare.len());
            (!bare.is_empty()).then(|| (rank, bare.to_owned()))
        });
        ranked.min().map(|(_, name)| name)
    }
}
