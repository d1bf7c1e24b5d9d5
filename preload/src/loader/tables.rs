//! Lists what an object exports, and where the loader has put the addresses of symbols in it.

use std::ffi::{CStr, c_char};
use std::slice;

use libc::Elf64_Sym;

use super::symbols::{DT_GNU_HASH, DT_STRTAB, DT_SYMTAB};
use super::{Image, Object};

const DT_PLTRELSZ: usize = 2;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6fff_fff9;

#[repr(C)]
struct Relocation {
    offset: usize,
    /// The symbol's index is in the upper half.
    info: u64,
    addend: isize,
}

impl Object {
    /// Unlike [`Image::of`], also for a library whose first address is not 0.
    pub fn image(&'static self) -> Option<Image> {
        Image::at(self.dynamic as usize).or_else(|| Image::of(self))
    }

    /// The names in its GNU hash table.
    pub fn exports(&self) -> impl Iterator<Item = &'static CStr> {
        let names = || {
            let table = self.table::<u32>(DT_GNU_HASH)?;
            let symbols = self.table::<Elf64_Sym>(DT_SYMTAB)?;
            let strings = self.table::<c_char>(DT_STRTAB)?;
            // SAFETY: the table is laid out as `symbol` describes.
            let word = |index: usize| unsafe { *table.add(index) } as usize;
            let (buckets, first) = (4 + 2 * word(2), word(1));
            let last_chain = (buckets..buckets + word(0)).map(word).max()?.checked_sub(first)?;
            let last = (last_chain..).find(|link| word(buckets + word(0) + link) & 1 == 1)?;
            // SAFETY: the table covers these symbols.
            Some((first..=first + last).map(move |index| unsafe {
                CStr::from_ptr(strings.add((*symbols.add(index)).st_name as usize))
            }))
        };
        names().into_iter().flatten()
    }

    /// The addresses that its relocations against symbols apply to.
    pub fn symbol_slots(&self) -> impl Iterator<Item = usize> {
        self.symbol_relocations().map(|relocation| self.bias.wrapping_add(relocation.offset))
    }

    /// Whether it reaches its own function `name` by way of the loader, and so by way of our hook.
    pub fn refers_to(&self, name: &str) -> bool {
        let (Some(symbols), Some(own)) = (self.table::<Elf64_Sym>(DT_SYMTAB), self.symbol(name))
        else {
            return false;
        };
        self.symbol_relocations()
            .any(|it| std::ptr::eq(symbols.wrapping_add((it.info >> 32) as usize), own))
    }

    fn symbol_relocations(&self) -> impl Iterator<Item = &'static Relocation> {
        let relocations = |table: usize, bytes: usize| {
            let count = self.entry(bytes)? / size_of::<Relocation>();
            // SAFETY: the loader has read the same table.
            Some(unsafe { slice::from_raw_parts(self.table::<Relocation>(table)?, count) })
        };
        // Most of the table comes first and names no symbol.
        let relative = self.entry(DT_RELACOUNT).unwrap_or(0);
        let data = relocations(DT_RELA, DT_RELASZ).and_then(|all| all.get(relative..));
        [data, relocations(DT_JMPREL, DT_PLTRELSZ)]
            .into_iter()
            .flatten()
            .flatten()
            .filter(|relocation| relocation.info >> 32 != 0)
    }
}
