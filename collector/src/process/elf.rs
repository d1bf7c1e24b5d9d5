//! An ELF object as another process has loaded it. All is read from that process's memory, because
//! the file may have been replaced since, or lie where we can't reach it.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramFlags, ProgramHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, Sym};

use super::maps::{Mapping, mapping_at};
use super::memory::Memory;

/// No real segment of notes is nearly as long.
const LONGEST_NOTES: u64 = 64 << 10;
/// Ends the walk of a hash chain that has been overwritten.
const LONGEST_CHAIN: usize = 4096;

/// All addresses are those in the process.
#[derive(Clone)]
pub struct ElfImage {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    /// The loadable ones. The gaps between them may belong to other objects.
    pub segments: Vec<Segment>,
    /// The address of `.eh_frame_hdr`.
    pub unwind_index: Option<u64>,
    /// The size of its thread-local variables.
    pub tls_size: u64,
    /// It names the loader that is to start it.
    pub has_interpreter: bool,
    notes: Vec<Segment>,
    dynamic: Vec<Dyn64<LE>>,
}

#[derive(Clone)]
pub struct Segment {
    pub flags: ProgramFlags,
    pub range: Range<u64>,
    pub file_range: Range<u64>,
    alignment: u64,
}

impl ElfImage {
    /// The object that starts with the first of `mappings`, if one does.
    pub fn read(memory: &dyn Memory, mappings: &[Mapping]) -> Option<Self> {
        let first = mappings.first()?;
        let header: FileHeader64<LE> = memory.value(first.range.start)?;
        let offset = FileHeader64::<LE>::parse(object::bytes_of(&header)).ok()?.e_phoff(LE);
        // patchelf may move the table to the end of the file, and so into the last segment.
        let own = mappings.iter().filter(|it| it.inode == first.inode && it.name == first.name);
        let table = own.take(64).find_map(|it| {
            let address = it.range.start.checked_add(offset.checked_sub(it.file_offset)?)?;
            it.range.contains(&address).then_some(address)
        })?;
        let table: Vec<ProgramHeader64<LE>> = memory.array(table, header.e_phnum.get(LE).into())?;

        let load = table.iter().find(|it| it.p_type(LE) == elf::PT_LOAD)?;
        let bias = first.range.start.wrapping_sub(load.p_vaddr(LE)).wrapping_add(load.p_offset(LE));
        let span = |start: u64, length: u64| start..start.saturating_add(length);
        let segments = |kind| {
            table.iter().filter(move |it| it.p_type(LE) == kind).map(|it| Segment {
                flags: it.p_flags(LE),
                range: span(bias.wrapping_add(it.p_vaddr(LE)), it.p_memsz(LE)),
                file_range: span(it.p_offset(LE), it.p_filesz(LE)),
                alignment: it.p_align(LE),
            })
        };
        let dynamic = segments(elf::PT_DYNAMIC).next().and_then(|it| {
            memory.array::<Dyn64<LE>>(it.range.start, it.size() as usize / size_of::<Dyn64<LE>>())
        });
        let dynamic = dynamic.into_iter().flatten().take_while(|it| it.d_tag(LE) != elf::DT_NULL);
        Some(Self {
            bias,
            segments: segments(elf::PT_LOAD).collect(),
            unwind_index: segments(elf::PT_GNU_EH_FRAME).next().map(|it| it.range.start),
            tls_size: segments(elf::PT_TLS).next().map_or(0, |it| it.size()),
            has_interpreter: segments(elf::PT_INTERP).next().is_some(),
            notes: segments(elf::PT_NOTE).collect(),
            dynamic: dynamic.collect(),
        })
    }

    /// The dynamically linked object that `address` is in.
    pub fn around(memory: &dyn Memory, mappings: &[Mapping], address: u64) -> Option<Self> {
        let inode = mapping_at(mappings, address)?.inode;
        let below = mappings.iter().enumerate().rev().filter(|it| it.1.range.start <= address);
        // A small object maps its first page more than once, and code may be moved to other memory.
        let starts =
            below.filter(|(_, it)| it.file_offset == 0 && (it.inode == inode || it.executable));
        (starts.take(8).filter_map(|(index, _)| Self::read(memory, &mappings[index..])))
            .find(|it| it.holds(address) && it.table(elf::DT_SYMTAB).is_some())
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.range.contains(&address))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segment_at(address).is_some()
    }

    pub fn build_id(&self, memory: &dyn Memory) -> Option<Vec<u8>> {
        self.find_in_notes(memory, build_id_among)
    }

    /// Whether it has a note of this owner and kind.
    pub fn has_note(&self, memory: &dyn Memory, owner: &[u8], kind: elf::NoteType) -> bool {
        let found = self.find_in_notes(memory, |notes| {
            notes
                .map_while(Result::ok)
                .any(|it| it.name() == owner && it.n_type(LE) == kind)
                .then_some(())
        });
        found.is_some()
    }

    fn find_in_notes<T>(
        &self,
        memory: &dyn Memory,
        find: impl Fn(NoteIterator<FileHeader64<LE>>) -> Option<T>,
    ) -> Option<T> {
        self.notes.iter().filter(|it| self.holds(it.range.start)).find_map(|segment| {
            let length = segment.size().min(LONGEST_NOTES) as usize;
            let bytes = memory.array::<u8>(segment.range.start, length)?;
            find(NoteIterator::new(LE, segment.alignment, &bytes).ok()?)
        })
    }

    /// The value of an entry of its dynamic section.
    pub fn dynamic_value(&self, tag: DynamicTag) -> Option<u64> {
        Some(self.dynamic.iter().find(|it| it.d_tag(LE) == tag)?.d_val(LE))
    }

    fn table(&self, tag: DynamicTag) -> Option<u64> {
        let address = self.dynamic_value(tag)?;
        // The loader relocates these entries only where the section is writable.
        [address, address.wrapping_add(self.bias)].into_iter().find(|&it| self.holds(it))
    }

    /// Where the function or variable `name` lies, if this object exports it.
    pub fn symbol(&self, memory: &dyn Memory, name: &str) -> Option<Range<u64>> {
        let (symbols, strings) = (self.table(elf::DT_SYMTAB)?, self.table(elf::DT_STRTAB)?);
        let wanted = [name.as_bytes(), b"\0"].concat();
        self.hash_chain(memory, name)?.into_iter().find_map(|index| {
            let symbol: Sym64<LE> = memory.value(symbols + 24 * index)?;
            let text = memory.array::<u8>(strings + u64::from(symbol.st_name(LE)), wanted.len())?;
            let start = self.bias.wrapping_add(symbol.st_value(LE));
            (!symbol.is_undefined(LE) && text == wanted)
                .then(|| start..start.wrapping_add(symbol.st_size(LE)))
        })
    }

    /// The indexes of the symbols that may have this name.
    fn hash_chain(&self, memory: &dyn Memory, name: &str) -> Option<Vec<u64>> {
        let is_gnu = self.table(elf::DT_GNU_HASH).is_some();
        let table = self.table(if is_gnu { elf::DT_GNU_HASH } else { elf::DT_HASH })?;
        let word = |index: u64| memory.value::<u32>(table + 4 * index).map(u64::from);
        let count = word(0).filter(|&count| count != 0)?;
        let (hash, buckets) = match is_gnu {
            true => (elf::gnu_hash(name.as_bytes()), 4 + 2 * word(2)?),
            false => (elf::hash(name.as_bytes()), 2),
        };
        let first = if is_gnu { word(1)? } else { 0 };
        let next = |&index: &u64| {
            let link = word(buckets + count + index.checked_sub(first)?)?;
            if is_gnu { (link & 1 == 0).then_some(index + 1) } else { Some(link) }
        };
        let chain = std::iter::successors(word(buckets + u64::from(hash) % count), next);
        Some(chain.take_while(|&index| index != 0).take(LONGEST_CHAIN).collect())
    }
}

impl Segment {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// The build id in one segment or section of notes, from memory or from a file.
pub fn build_id_among(notes: NoteIterator<FileHeader64<LE>>) -> Option<Vec<u8>> {
    let mut notes = notes.map_while(Result::ok);
    let note =
        notes.find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(LE) == elf::NT_GNU_BUILD_ID);
    Some(note?.desc().to_vec())
}
