//! The program headers of an object that another process has loaded, read from its memory.

use std::ops::Range;

use object::LittleEndian;
use object::elf::{self, FileHeader64, ProgramFlags, ProgramHeader64, ProgramType};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};

use super::maps::Mapping;

/// No real segment of notes is nearly as long.
const MOST_NOTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Headers {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    segments: Vec<Segment>,
}

#[derive(Clone)]
pub struct Segment {
    kind: ProgramType,
    pub flags: ProgramFlags,
    /// In the process.
    pub range: Range<u64>,
    pub file_range: Range<u64>,
    alignment: u64,
}

impl Headers {
    /// Of the object that starts with the first of `mappings`. `read` fills a buffer from the process.
    pub fn read(mappings: &[Mapping], read: impl Fn(u64, &mut [u8]) -> Option<()>) -> Option<Self> {
        let (first, endian) = (mappings.first()?, LittleEndian);
        let start = read_words(&read, first.range.start, size_of::<FileHeader64<LittleEndian>>())?;
        let header = FileHeader64::<LittleEndian>::parse(object::bytes_of_slice(&start)).ok()?;
        let (offset, count) = (header.e_phoff(endian), usize::from(header.e_phnum.get(endian)));
        // patchelf may move the table to the end of the file, and so into the last segment.
        let own = mappings.iter().filter(|it| it.inode == first.inode && it.name == first.name);
        let table = own.take(64).find_map(|it| {
            let address = it.range.start.checked_add(offset.checked_sub(it.file_offset)?)?;
            it.range.contains(&address).then_some(address)
        })?;
        let table = read_words(&read, table, count * size_of::<ProgramHeader64<LittleEndian>>())?;
        let table: &[ProgramHeader64<_>] =
            object::slice_from_all_bytes(object::bytes_of_slice(&table)).ok()?;

        let load = table.iter().find(|it| it.p_type(endian) == elf::PT_LOAD)?;
        let bias = first.range.start.wrapping_sub(load.p_vaddr(endian));
        let bias = bias.wrapping_add(load.p_offset(endian));
        let span = |start: u64, length: u64| start..start.saturating_add(length);
        let segments = table.iter().map(|it| Segment {
            kind: it.p_type(endian),
            flags: it.p_flags(endian),
            range: span(bias.wrapping_add(it.p_vaddr(endian)), it.p_memsz(endian)),
            file_range: span(it.p_offset(endian), it.p_filesz(endian)),
            alignment: it.p_align(endian),
        });
        Some(Self { bias, segments: segments.collect() })
    }

    pub fn segments(&self, kind: ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    /// The gaps between its segments may belong to others.
    pub fn holds(&self, address: u64) -> bool {
        self.segments(elf::PT_LOAD).any(|segment| segment.range.contains(&address))
    }

    pub fn build_id(&self, read: impl Fn(u64, &mut [u8]) -> Option<()>) -> Option<Vec<u8>> {
        self.segments(elf::PT_NOTE).filter(|it| self.holds(it.range.start)).find_map(|segment| {
            let length = (segment.range.end - segment.range.start).min(MOST_NOTES) as usize;
            let words = read_words(&read, segment.range.start, length)?;
            let bytes = &object::bytes_of_slice(&words)[..length];
            let notes =
                NoteIterator::<FileHeader64<_>>::new(LittleEndian, segment.alignment, bytes)
                    .ok()?;
            let note = notes.map_while(Result::ok).find(|it| {
                it.name() == elf::ELF_NOTE_GNU && it.n_type(LittleEndian) == elf::NT_GNU_BUILD_ID
            });
            Some(note?.desc().to_vec())
        })
    }
}

/// Words, for their alignment.
fn read_words(
    read: impl Fn(u64, &mut [u8]) -> Option<()>,
    address: u64,
    length: usize,
) -> Option<Vec<u64>> {
    let mut words = vec![0; length.div_ceil(8)];
    read(address, &mut object::bytes_of_slice_mut(&mut words)[..length]).map(|()| words)
}
