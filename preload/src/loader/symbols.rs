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

    /// The symbol's hash, but for the lowest bit, which is set at the end of a chain.
    fn link(&self, symbol: usize) -> usize {
        self.word(self.buckets().end + symbol - self.first_symbol())
    }

    fn chain(&self, bucket: usize) -> impl Iterator<Item = usize> {
        let first = Some(self.word(bucket)).filter(|&it| it != 0);
        std::iter::successors(first, |&symbol| (self.link(symbol) & 1 == 0).then_some(symbol + 1))
    }
}

impl Object {
    pub fn is_c_library(&self) -> bool {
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
            // SAFETY: the second word of a System V hash table is the number of symbols.
            return (0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) } as usize).find_map(matching);
        };
        let add = |hash: u32, byte: u8| hash.wrapping_mul(33).wrapping_add(byte.into());
        let hash = name.bytes().fold(5381, add) as usize;
        let bucket = table.buckets().start + hash.checked_rem(table.buckets().len())?;
        table.chain(bucket).filter(|&index| table.link(index) | 1 == hash | 1).find_map(matching)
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
