//! The segments of a core file, and the memory that they have.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramFlags, ProgramHeader64, SectionHeader64};
use object::pod::{Pod, from_bytes};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::process::{Memory, arch, page_size};

/// Sixty-four times the kernel's usual limit on mappings.
const MOST_SEGMENTS: u64 = 1 << 22;
const LONGEST_NOTES: u64 = 1 << 30;
/// Above this lies only the kernel's `[vsyscall]`.
pub const ADDRESS_LIMIT: u64 = 1 << 48;
/// A shorter hole in the file is read like any other zeros.
const SHORTEST_HOLE: u64 = 1 << 20;

/// One mapping, of whole pages.
pub struct Segment {
    pub range: Range<u64>,
    pub flags: ProgramFlags,
    offset: u64,
    /// How many of its first bytes the writer meant to put into the file.
    pub promised: u64,
    /// How many of those are there.
    pub present: u64,
}

pub struct Dump {
    file: File,
    /// In the order of their addresses. They overlap neither in memory nor in the file.
    pub segments: Vec<Segment>,
    /// The table of segments is cut off, or has entries that make no sense.
    pub is_damaged: bool,
    /// The notes end early.
    pub lacks_notes: bool,
}

impl Dump {
    /// Also returns the bytes of its notes.
    pub fn read(file: File) -> Result<(Self, Vec<u8>)> {
        let length = file.metadata()?.len();
        let header: FileHeader64<LE> = value(&file, 0).context("it is cut off in its header")?;
        let is_ours = FileHeader64::<LE>::parse(object::bytes_of(&header)).is_ok();
        ensure!(
            header.e_type(LE) == elf::ET_CORE || !is_ours,
            "it is a program or a library, not a core file"
        );
        ensure!(
            is_ours && header.e_machine(LE) == arch::MACHINE,
            "it is of a 32-bit program or of another processor; inspect it on one of its own kind"
        );
        let (table, is_whole) = program_headers(&file, &header);
        let mut dump =
            Self { file, segments: Vec::new(), is_damaged: !is_whole, lacks_notes: false };
        let (mut notes, mut loads) = (Vec::new(), Vec::new());
        for entry in table {
            let (offset, promised) = (entry.p_offset(LE), entry.p_filesz(LE));
            let present = promised.min(length.saturating_sub(offset));
            if entry.p_type(LE) == elf::PT_NOTE && notes.is_empty() {
                notes.resize(present.min(LONGEST_NOTES) as usize, 0);
                dump.file.read_exact_at(&mut notes, offset)?;
                dump.lacks_notes = (notes.len() as u64) < promised;
            } else if entry.p_type(LE) == elf::PT_LOAD {
                let (start, flags) = (entry.p_vaddr(LE), entry.p_flags(LE));
                let range = start..start.saturating_add(entry.p_memsz(LE));
                let present = present - present % page_size();
                loads.push(Segment { range, flags, offset, promised, present });
            } else {
                dump.is_damaged |= entry.p_type(LE).0 < elf::PT_LOOS;
            }
        }
        dump.keep_sound(loads);
        ensure!(
            !dump.segments.is_empty(),
            "it has no memory: it is cut off or damaged at its start"
        );
        Ok((dump, notes))
    }

    fn keep_sound(&mut self, mut loads: Vec<Segment>) {
        loads.retain(|it| it.range.start < ADDRESS_LIMIT || it.flags.contains(elf::PF_W));
        // The kernel can write them in the order of their sizes.
        loads.sort_by_key(|it| it.offset);
        let mut taken = 0;
        for segment in loads.iter_mut().filter(|it| it.present > 0) {
            match segment.offset < taken {
                true => (segment.present, self.is_damaged) = (0, true),
                false => taken = segment.offset + segment.present,
            }
        }
        loads.sort_by_key(|it| it.range.start);
        for segment in loads {
            let Range { start, end } = segment.range;
            let is_sound = is_pages(&segment.range)
                && segment.promised <= end - start
                && self.segments.last().is_none_or(|last| last.range.end <= start);
            self.is_damaged |= !is_sound;
            self.segments.extend(is_sound.then_some(segment));
        }
    }

    /// The segments that have a part of `range`.
    pub fn overlapping(&self, range: &Range<u64>) -> &[Segment] {
        let later =
            &self.segments[self.segments.partition_point(|it| it.range.end <= range.start)..];
        &later[..later.partition_point(|it| it.range.start < range.end)]
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.overlapping(&(address..address.saturating_add(1))).first()
    }

    /// Reads no further than the segment of `address` goes, and returns the number of bytes.
    pub fn read_in_segment(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(segment) = self.segment_at(address) else { return 0 };
        let distance = address - segment.range.start;
        let length = segment.present.saturating_sub(distance).min(buffer.len() as u64) as usize;
        let offset = segment.offset.saturating_add(distance);
        self.file.read_exact_at(&mut buffer[..length], offset).map_or(0, |()| length)
    }

    /// The pages of `range` that the file has, less its long holes. The kernel leaves one where the
    /// program has touched no page.
    pub fn written(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut parts, page) = (Vec::<Range<u64>>::new(), page_size());
        for segment in self.overlapping(&range) {
            let first = segment.range.start;
            let (mut at, end) = (range.start.max(first), range.end.min(first + segment.present));
            let seek = |from: u64, whence| {
                let found = lseek(&self.file, (segment.offset + (from - first)) as i64, whence);
                found.map(|it| (first + (it as u64).saturating_sub(segment.offset)).min(end))
            };
            while at < end {
                let data = match seek(at, Whence::SeekData) {
                    Err(Errno::ENXIO) => end,
                    found => found.map_or(at, |it| (it - it % page).max(at)),
                };
                let start = if data - at < SHORTEST_HOLE { at } else { data };
                let hole =
                    if data < end { seek(data + page - 1, Whence::SeekHole) } else { Ok(end) };
                at = hole.map_or(end, |it| it.next_multiple_of(page).max(data + page).min(end));
                match parts.last_mut().filter(|last| last.end == start) {
                    Some(last) => last.end = at,
                    None => parts.extend((start < at).then_some(start..at)),
                }
            }
        }
        parts
    }

    /// The text at `address`, if it ends within so many bytes.
    pub fn text(&self, address: u64, most: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; most];
        let length = self.read_in_segment(address, &mut bytes);
        Some(bytes[..memchr::memchr(0, &bytes[..length])?].to_vec())
    }
}

impl Memory for Dump {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let length = read_parts(address, buffer, |at, rest| self.read_in_segment(at, rest));
        (length == buffer.len()).then_some(())
    }
}

/// Calls `read` until `buffer` is full or it gives nothing, and returns the number of bytes.
pub fn read_parts(
    address: u64,
    buffer: &mut [u8],
    read: impl Fn(u64, &mut [u8]) -> usize,
) -> usize {
    let mut done = 0;
    while done < buffer.len() {
        match read(address.saturating_add(done as u64), &mut buffer[done..]) {
            0 => break,
            count => done += count,
        }
    }
    done
}

/// Whether a mapping can have this range.
pub fn is_pages(&Range { start, end }: &Range<u64>) -> bool {
    start < end && end <= ADDRESS_LIMIT && (start | end).is_multiple_of(page_size())
}

/// As many as there are, and whether those are all.
///
/// From 65,535 on, their number is at the very end of the file. Without that, the table is known to
/// end where the first contents begin.
fn program_headers(file: &File, header: &FileHeader64<LE>) -> (Vec<ProgramHeader64<LE>>, bool) {
    let count = match header.e_phnum(LE) {
        elf::PN_XNUM => value::<SectionHeader64<LE>>(file, header.e_shoff(LE))
            .map(|section| u64::from(section.sh_info(LE))),
        count => Some(count.into()),
    };
    let (mut table, mut contents) = (Vec::new(), u64::MAX);
    let size = size_of::<ProgramHeader64<LE>>() as u64;
    for index in 0..count.unwrap_or(u64::MAX) {
        let at = header.e_phoff(LE).saturating_add(index * size);
        if count.is_none() && at.saturating_add(size) > contents {
            break;
        }
        let entry = value::<ProgramHeader64<LE>>(file, at).filter(|_| index < MOST_SEGMENTS);
        let Some(entry) = entry else { return (table, false) };
        if entry.p_filesz(LE) > 0 {
            contents = contents.min(entry.p_offset(LE));
        }
        table.push(entry);
    }
    (table, true)
}

/// For a header, none of which is longer than 64 bytes.
pub fn value<T: Pod>(file: &File, offset: u64) -> Option<T> {
    let mut words = [0u64; 8];
    let bytes = &mut object::bytes_of_slice_mut(&mut words)[..size_of::<T>()];
    file.read_exact_at(bytes, offset).ok()?;
    Some(*from_bytes::<T>(bytes).ok()?.0)
}
