//! Looks a function up in an object's dynamic symbol table, as the loader would.

use std::ffi::{CStr, c_char};

use libc::Elf64_Sym;

use super::Object;
use crate::arch;

const DT_HASH: usize = 4;
pub const DT_STRTAB: usize = 5;
pub const DT_SYMTAB: usize = 6;
pub const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;
/// Marks a version that is not the default one.
const HIDDEN_VERSION: u16 = 0x8000;

impl Object {
    /// The value of an entry of the dynamic section.
    pub fn entry(&self, tag: usize) -> Option<usize> {
        (!self.dynamic.is_null()).then_some(())?;
        // SAFETY: the section is mapped, and ends with a zero tag.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        Some(entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1])
    }

    /// The table that such an entry points to.
    pub fn table<T>(&self, tag: usize) -> Option<*const T> {
        let address = self.entry(tag)?;
        // The loader relocates these entries only where the section is writable.
        Some(if address < self.bias { address.wrapping_add(self.bias) } else { address } as *const T)
    }

    /// The address of the function `name`, if this object defines it.
    pub fn definition(&self, name: &str) -> Option<usize> {
        let symbol = self.symbol(name)?;
        let address = self.bias.wrapping_add(symbol.st_value as usize);
        Some(match symbol.st_info & 15 {
            // SAFETY: it is such a symbol's address.
            STT_GNU_IFUNC => unsafe { arch::resolve_ifunc(address) },
            _ => crate::attach::original(symbol).unwrap_or(address),
        })
    }

    pub fn symbol(&self, name: &str) -> Option<&'static Elf64_Sym> {
        let (symbols, strings) =
            (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: the indexes come from the hash table that the loader itself trusts.
        let matching = |index: usize| unsafe {
            let symbol = &*symbols.add(index);
            let found = symbol.st_shndx != 0
                && CStr::from_ptr(strings.add(symbol.st_name as usize)).to_bytes()
                    == name.as_bytes()
                && self
                    .table::<u16>(DT_VERSYM)
                    .is_none_or(|it| *it.add(index) & HIDDEN_VERSION == 0);
            found.then_some(symbol)
        };
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of a System V hash table is the number of symbols.
            return (0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) } as usize).find_map(matching);
        };
        // SAFETY: the table is: buckets, first symbol, filter words, shift; filter; buckets; chains.
        let word = |index: usize| unsafe { *table.add(index) } as usize;
        let hash = name
            .bytes()
            .fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let buckets = 4 + 2 * word(2);
        let mut index = word(buckets + (hash as usize).checked_rem(word(0))?);
        while index != 0 {
            let link = word(buckets + word(0) + index - word(1));
            if link | 1 == hash as usize | 1
                && let Some(symbol) = matching(index)
            {
                return Some(symbol);
            }
            index = if link & 1 == 1 { 0 } else { index + 1 };
        }
        None
    }
}
