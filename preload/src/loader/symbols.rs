//! Looks a function up in an object's dynamic symbol table, as the loader would.

use std::ffi::{CStr, c_char};

use libc::Elf64_Sym;

use super::Object;
use crate::arch;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;
/// Marks a version that is not the default one.
const HIDDEN_VERSION: u16 = 0x8000;

impl Object {
    /// The table that an entry of the dynamic section points to.
    pub fn table<T>(&self, tag: usize) -> Option<*const T> {
        // SAFETY: the section is mapped, and ends with a zero tag.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        let [_, address] =
            entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?;
        // The loader relocates these entries only where the section is writable.
        Some(if address < self.bias { address.wrapping_add(self.bias) } else { address } as *const T)
    }

    /// The address of the function `name`, if this object defines it.
    pub fn definition(&self, name: &str) -> Option<usize> {
        (!self.dynamic.is_null()).then_some(())?;
        let (symbols, strings) =
            (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: the indexes come from the hash table that the loader itself trusts.
        let address_of = |index: usize| unsafe {
            let symbol = &*symbols.add(index);
            let found = symbol.st_shndx != 0
                && CStr::from_ptr(strings.add(symbol.st_name as usize)).to_bytes()
                    == name.as_bytes()
                && self
                    .table::<u16>(DT_VERSYM)
                    .is_none_or(|it| *it.add(index) & HIDDEN_VERSION == 0);
            let address = found.then_some(self.bias.wrapping_add(symbol.st_value as usize))?;
            Some(if symbol.st_info & 15 == STT_GNU_IFUNC {
                arch::resolve_ifunc(address)
            } else {
                address
            })
        };
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of a System V hash table is the number of symbols.
            return (0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) } as usize)
                .find_map(address_of);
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
                && let Some(address) = address_of(index)
            {
                return Some(address);
            }
            index = if link & 1 == 1 { 0 } else { index + 1 };
        }
        None
    }
}
