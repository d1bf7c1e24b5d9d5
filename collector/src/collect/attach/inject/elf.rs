//! An object that another process has loaded. All is read from its memory, as the file may have
//! been replaced since, or lie where we can't reach it.

use std::ops::Range;

use object::NativeEndian;
use object::elf::{
    DT_GNU_HASH, DT_HASH, DT_NULL, DT_STRTAB, DT_SYMTAB, Dyn64, DynamicTag, FileHeader64,
    PT_DYNAMIC, PT_LOAD, ProgramFlags, ProgramHeader64, ProgramType, Sym64,
};
use object::pod::bytes_of;
use object::read::elf::{Dyn, ProgramHeader, Sym};

use super::memory::Memory;

/// Ends the walk of a chain that has been overwritten.
const MAX_CHAIN: usize = 4096;

#[derive(Clone)]
pub struct Object {
    bias: u64,
    segments: Vec<Segment>,
    dynamic: Vec<Dyn64<NativeEndian>>,
}

#[derive(Clone)]
pub struct Segment {
    kind: ProgramType,
    pub flags: ProgramFlags,
    pub range: Range<u64>,
}

impl Object {
    /// The object that `address` is in.
    pub fn around(memory: &Memory, address: u64) -> Option<Self> {
        let inode = memory.mapping(address)?.inode;
        let below = memory.mappings.iter().rev().filter(|it| it.range.start <= address);
        // A small object maps its first page more than once.
        let mut starts = below.filter(|it| it.inode == inode && it.file_offset == 0).take(4);
        starts.find_map(|it| Self::at(memory, it.range.start).filter(|it| it.holds(address)))
    }

    fn at(memory: &Memory, start: u64) -> Option<Self> {
        let header: FileHeader64<NativeEndian> = memory.read(start)?;
        bytes_of(&header).starts_with(b"\x7fELF\x02").then_some(())?;
        let headers: Vec<ProgramHeader64<NativeEndian>> = memory.array(
            start.wrapping_add(header.e_phoff.get(NativeEndian)),
            header.e_phnum.get(NativeEndian).into(),
        )?;

        let first = headers.iter().find(|header| header.p_type(NativeEndian) == PT_LOAD)?;
        let bias = start.wrapping_sub(
            first.p_vaddr.get(NativeEndian).wrapping_sub(first.p_offset.get(NativeEndian)),
        );
        let segment = |header: &ProgramHeader64<NativeEndian>| {
            let start = bias.wrapping_add(header.p_vaddr.get(NativeEndian));
            let range = start..start.saturating_add(header.p_memsz.get(NativeEndian));
            Segment {
                kind: header.p_type(NativeEndian),
                flags: header.p_flags(NativeEndian),
                range,
            }
        };
        let mut object =
            Self { bias, segments: headers.iter().map(segment).collect(), dynamic: Vec::new() };
        let Range { start, end } = object.segments(PT_DYNAMIC).next()?.range;
        let entries: Vec<Dyn64<_>> =
            memory.array(start, (end - start) as usize / size_of::<Dyn64<NativeEndian>>())?;
        object.dynamic =
            entries.into_iter().take_while(|it| it.d_tag(NativeEndian) != DT_NULL).collect();
        object.table(DT_SYMTAB).is_some().then_some(object)
    }

    pub fn segments(&self, kind: ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segments(PT_LOAD).any(|segment| segment.range.contains(&address))
    }

    fn table(&self, tag: DynamicTag) -> Option<u64> {
        let address =
            self.dynamic.iter().find(|it| it.d_tag(NativeEndian) == tag)?.d_val(NativeEndian);
        // The loader relocates these entries only where the section is writable.
        [address, address.wrapping_add(self.bias)].into_iter().find(|&it| self.holds(it))
    }

    /// Where the function or variable `name` lies, if this object defines it.
    pub fn symbol(&self, memory: &Memory, name: &str) -> Option<Range<u64>> {
        let (symbols, strings) = (self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?);
        let wanted = [name.as_bytes(), b"\0"].concat();
        self.chain(memory, name)?.into_iter().find_map(|index| {
            let symbol: Sym64<NativeEndian> = memory.read(symbols + 24 * index)?;
            let text = memory
                .array::<u8>(strings + u64::from(symbol.st_name(NativeEndian)), wanted.len())?;
            let start = self.bias.wrapping_add(symbol.st_value(NativeEndian));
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
