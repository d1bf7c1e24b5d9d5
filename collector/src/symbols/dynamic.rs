//! What a module imports and exports.

use gimli::Reader;
use hashbrown::{HashMap, HashSet};
use object::LittleEndian as LE;
use object::elf::{Rela64, Sym64};
use object::read::elf::{Rela, Sym};

use super::elf::Elf;

/// Longer names are left out.
const LONGEST_NAME: usize = 256;

/// Of C++ names, of which a library can have millions, it has only `new` and `delete`.
#[derive(Default)]
pub struct DynamicSymbols {
    pub imports: HashSet<String>,
    pub exports: HashSet<String>,
}

impl DynamicSymbols {
    pub fn of(elf: &Elf) -> Option<Self> {
        let mut found = Self::default();
        for (name, is_import) in names(elf)?.into_iter().flatten() {
            if is_import {
                found.imports.insert(name)
            } else {
                found.exports.insert(name)
            };
        }
        Some(found)
    }

    /// The addresses at which the loader puts that of a symbol, each with the symbol's name.
    pub fn slots(elf: &Elf) -> Option<HashMap<u64, String>> {
        let (names, mut slots) = (names(elf)?, HashMap::new());
        for section in [".rela.plt", ".rela.dyn"].into_iter().filter_map(|it| elf.section(it)) {
            let bytes = section.to_slice().ok()?;
            let relocations = object::slice_from_all_bytes::<Rela64<LE>>(&bytes).ok()?.iter();
            slots.extend(relocations.filter_map(|it| {
                let (name, _) = names.get(it.r_sym(LE, false) as usize)?.clone()?;
                Some((it.r_offset(LE), name))
            }));
        }
        Some(slots)
    }

    /// CPython carries mimalloc, but uses it by default only if it is built without the GIL.
    pub fn has_idle_mimalloc(&self) -> bool {
        self.exports.contains("Py_Initialize") && !self.exports.contains("_Py_DecRefShared")
    }
}

/// For each dynamic symbol that is wanted: its name, and whether it is an import.
fn names(elf: &Elf) -> Option<Vec<Option<(String, bool)>>> {
    let (entries, names) = (elf.section(".dynsym")?, elf.section(".dynstr")?);
    let (entries, names) = (entries.to_slice().ok()?, names.to_slice().ok()?);
    let named = |symbol: &Sym64<LE>| {
        let rest = names.get(symbol.st_name(LE) as usize..)?;
        let name = &rest[..memchr::memchr(0, &rest[..rest.len().min(LONGEST_NAME)])?];
        let is_wanted =
            !matches!(name, [] | [b'_', b'Z', ..]) || matches!(name, [_, _, b'n' | b'd', ..]);
        is_wanted.then(|| (String::from_utf8_lossy(name).into_owned(), symbol.is_undefined(LE)))
    };
    Some(object::slice_from_all_bytes::<Sym64<LE>>(&entries).ok()?.iter().map(named).collect())
}
