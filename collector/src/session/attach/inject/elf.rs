//! An object that another process has loaded. All is read from its memory, as the file may have
//! been replaced since, or lie where we can't reach it.

use std::ops::Range;

use object::NativeEndian;
use object::elf::{
    DT_GNU_HASH, DT_HASH, DT_NULL, DT_STRTAB, DT_SYMTAB, Dyn64, DynamicTag, PT_DYNAMIC,
    ProgramType, Sym64,
};
use object::read::elf::{Dyn, Sym};

use super::memory::Memory;
use crate::process::loaded::{Headers, Segment};

/// Ends the walk of a chain that has been overwritten.
const MAX_CHAIN: usize = 4096;

#[derive(Clone)]
pub struct Object {
    headers: Headers,
    dynamic: Vec<Dyn64<NativeEndian>>,
}

impl Object {
    /// The object that `address` is in.
    pub fn around(memory: &Memory, address: u64) -> Option<Self> {
        let inode = memory.mapping(address)?.inode;
        let below =
            memory.mappings.iter().enumerate().rev().filter(|it| it.1.range.start <= address);
        // A small object maps its first page more than once, and code may be moved to other memory.
        let starts =
            below.filter(|(_, it)| it.file_offset == 0 && (it.inode == inode || it.executable));
        starts.take(8).find_map(|(index, _)| Self::at(memory, index).filter(|it| it.holds(address)))
    }

    /// The object that starts with the mapping at this index.
    fn at(memory: &Memory, index: usize) -> Option<Self> {
        let headers = Headers::read(&memory.mappings[index..], |at, to| memory.fill(at, to))?;
        let Range { start, end } = headers.segments(PT_DYNAMIC).next()?.range;
        let entries: Vec<Dyn64<_>> =
            memory.array(start, (end - start) as usize / size_of::<Dyn64<NativeEndian>>())?;
        let dynamic = entries.into_iter().take_while(|it| it.d_tag(NativeEndian) != DT_NULL);
        let object = Self { headers, dynamic: dynamic.collect() };
        object.table(DT_SYMTAB).is_some().then_some(object)
    }

    pub fn segments(&self, kind: ProgramType) -> impl Iterator<Item = &Segment> {
        self.headers.segments(kind)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.headers.holds(address)
    }

    fn table(&self, tag: DynamicTag) -> Option<u64> {
        let address =
            self.dynamic.iter().find(|it| it.d_tag(NativeEndian) == tag)?.d_val(NativeEndian);
        // The loader relocates these entries only where the section is writable.
        [address, address.wrapping_add(self.headers.bias)].into_iter().find(|&it| self.holds(it))
    }

    /// Where the function or variable `name` lies, if this object defines it.
    pub fn symbol(&self, memory: &Memory, name: &str) -> Option<Range<u64>> {
        let (symbols, strings) = (self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?);
        let wanted = [name.as_bytes(), b"\0"].concat();
        self.chain(memory, name)?.into_iter().find_map(|index| {
            let symbol: Sym64<NativeEndian> = memory.read(symbols + 24 * index)?;
            let text = memory
                .array::<u8>(strings + u64::from(symbol.st_name(NativeEndian)), wanted.len())?;
            let start = self.headers.bias.wrapping_add(symbol.st_value(NativeEndian));
            (!symbol.is_undefined(NativeEndian) && text == wanted)
                .then(|| start..start.wrapping_add(symbol.st_size(NativeEndian)))
        })
    }

    /// The indexes of the symbols that may have this name.
    fn chain(&self, memory: &Memory, name: &str) -> Option<Vec<u64>> {
        let is_gnu = self.table(DT_GNU_HASH).is_some();
        let table = self.table(if is_gnu { DT_GNU_HASH } else { DT_HASH })?;
        let word = |index: u64| memory.read::<u32>(table + 4 * index).map(u64::from);
        let count = word(0).filter(|&count| count != 0)?;
        let (hash, buckets) = match is_gnu {
            true => (object::elf::gnu_hash(name.as_bytes()), 4 + 2 * word(2)?),
            false => (object::elf::hash(name.as_bytes()), 2),
        };
        let first = if is_gnu { word(1)? } else { 0 };
        let next = |&index: &u64| {
            let link = word(buckets + count + index.checked_sub(first)?)?;
            if is_gnu { (link & 1 == 0).then_some(index + 1) } else { Some(link) }
        };
        let chain = std::iter::successors(word(buckets + u64::from(hash) % count), next);
        Some(chain.take_while(|&index| index != 0).take(MAX_CHAIN).collect())
    }
}
