//! Reads an object's dynamic symbol table, as the loader would.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use libc::Elf64_Sym;

use super::object::Object;
use super::redirected;
use crate::sys;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
pub const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;
/// Marks a version that is not the default one.
const HIDDEN_VERSION: u16 = 0x8000;

/// Its words are: the number of buckets, the first symbol, the filter's length and its shift; the
/// filter; the buckets; and for each symbol a link of a chain.
struct GnuHashTable(*const u32);

impl GnuHashTable {
    fn word(&self, index: usize) -> usize {
        // SAFETY: the indexes follow from the table, which the loader itself trusts.
        unsafe { *self.0.add(index) as usize }
    }

    fn first_symbol(&self) -> usize {
        self.word(1)
    }

    /// Each of these words has the first symbol of a chain, or 0.
    fn buckets(&self) -> Range<usize> {
        let start = 4 + 2 * self.word(2);
        start..start + self.word(0)
    }

    fn bucket(&self, hash: usize) -> Option<usize> {
        Some(self.buckets().start + hash.checked_rem(self.buckets().len())?)
    }

    /// The symbol's hash, but for the lowest bit, which is set at the end of a chain.
    fn link(&self, symbol: usize) -> usize {
        self.word(self.buckets().end + symbol - self.first_symbol())
    }

    fn chain(&self, bucket: usize) -> impl Iterator<Item = usize> {
        let first = Some(self.word(bucket)).filter(|&it| it != 0);
        std::iter::successors(first, |&symbol| (self.link(symbol) & 1 == 0).then_some(symbol + 1))
    }
}

fn gnu_hash(name: &str) -> usize {
    let add = |hash: u32, byte: u8| hash.wrapping_mul(33).wrapping_add(byte.into());
    name.bytes().fold(5381, add) as usize
}

impl Object {
    pub fn is_c_library(&self) -> bool {
        if sys::is_musl() {
            return self.symbol(heaptrace_shared::musl::DEBUG_SYMBOL).is_some();
        }
        self.symbol("gnu_get_libc_version").is_some() && self.symbol("__libc_malloc").is_some()
    }

    /// The address of the function `name`, if this object defines it.
    pub fn definition(&self, name: &str) -> Option<usize> {
        let symbol = self.symbol(name)?;
        let address = self.bias.wrapping_add(symbol.st_value as usize);
        Some(match symbol.st_info & 15 {
            // SAFETY: it is such a symbol's address.
            STT_GNU_IFUNC => unsafe { sys::resolve_ifunc(address) },
            _ => redirected::original(symbol).unwrap_or(address),
        })
    }

    pub fn symbol(&self, name: &str) -> Option<&'static Elf64_Sym> {
        let matching = |index: usize| {
            let (symbol, its_name) = self.symbol_at(index)?;
            // SAFETY: the table has a version for each symbol.
            let is_default =
                |versions: *const u16| unsafe { *versions.add(index) } & HIDDEN_VERSION == 0;
            let matches = symbol.st_shndx != 0 && its_name.to_bytes() == name.as_bytes();
            (matches && self.table(DT_VERSYM).is_none_or(is_default)).then_some(symbol)
        };
        let Some(table) = self.table(DT_GNU_HASH).map(GnuHashTable) else {
            return (0..self.symbol_count()?).find_map(matching);
        };
        let hash = gnu_hash(name);
        table
            .chain(table.bucket(hash)?)
            .filter(|&index| table.link(index) | 1 == hash | 1)
            .find_map(matching)
    }

    /// Whether it needs `name` from another object.
    pub fn imports(&self, name: &str) -> bool {
        let is_import = |(symbol, its_name): (&Elf64_Sym, &CStr)| {
            symbol.st_shndx == 0 && its_name.to_bytes() == name.as_bytes()
        };
        let any_of =
            |indexes: Range<usize>| indexes.filter_map(|it| self.symbol_at(it)).any(is_import);
        match self.table(DT_GNU_HASH).map(GnuHashTable) {
            // Imports come before the table's symbols, unless an executable has given them an address.
            Some(table) => {
                let hashed = |index| self.symbol_at(index).is_some_and(is_import);
                any_of(1..table.first_symbol())
                    || table.bucket(gnu_hash(name)).is_some_and(|it| table.chain(it).any(hashed))
            }
            None => any_of(1..self.symbol_count().unwrap_or(0)),
        }
    }

    /// If it has a System V hash table.
    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: that is the table's second word.
        Some(unsafe { *self.table::<u32>(DT_HASH)?.add(1) } as usize)
    }

    /// The names in its GNU hash table.
    pub fn exports(&self) -> impl Iterator<Item = &'static CStr> {
        let indexes = self.table(DT_GNU_HASH).map(GnuHashTable).and_then(|table| {
            Some(table.first_symbol()..=table.buckets().flat_map(|it| table.chain(it)).max()?)
        });
        indexes.into_iter().flatten().filter_map(|index| Some(self.symbol_at(index)?.1))
    }

    /// The symbol and its name, for an index from one of the object's hash tables.
    fn symbol_at(&self, index: usize) -> Option<(&'static Elf64_Sym, &'static CStr)> {
        // SAFETY: the tables cover every such index.
        unsafe {
            let symbol = &*self.table::<Elf64_Sym>(DT_SYMTAB)?.add(index);
            let name = self.table::<c_char>(DT_STRTAB)?.add(symbol.st_name as usize);
            Some((symbol, CStr::from_ptr(name)))
        }
    }
}
