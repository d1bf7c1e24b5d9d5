//! Where in an object the loader has put the addresses of symbols.

use std::slice;

use libc::Elf64_Sym;

use super::object::Object;
use super::symbols::DT_SYMTAB;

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
