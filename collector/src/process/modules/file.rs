//! Opens a module's file, and reads the build id in it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use nix::libc::O_NONBLOCK;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, ReadCache};

use crate::process::elf::build_id_among;
use crate::system::descriptors;

/// The paths come from the traced program. Opening a device or a FIFO could do harm or block.
pub fn open_plain(path: &Path) -> Option<File> {
    let open = || File::options().read(true).custom_flags(O_NONBLOCK).open(path);
    descriptors::opened(path.is_file().then(open)?)
}

/// `None` if the file is not 64-bit ELF, and empty if no note has a build id.
pub fn noted_build_id(file: &File) -> Option<Vec<u8>> {
    let data = &reader(file);
    let header = FileHeader64::<LittleEndian>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let in_segments = header.program_headers(endian, data).unwrap_or_default().iter();
    // In a separate debug file, only the sections may say where the notes are.
    let in_sections = std::iter::once_with(|| header.section_headers(endian, data)).flatten();
    let notes = (in_segments.map(|segment| segment.notes(endian, data)))
        .chain(in_sections.flatten().map(|section| section.notes(endian, data)));
    let build_id = notes.filter_map(|notes| notes.ok()?).take(64).find_map(build_id_among);
    Some(build_id.unwrap_or_default())
}

/// The file as the `object` crate reads it.
pub fn reader(file: &File) -> ReadCache<impl Read + Seek> {
    ReadCache::new(Cursor { file, position: 0 })
}

/// Leaves the file's own position alone, which other threads share.
struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&count| self.position += count as u64)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().saturating_add_signed(step),
        };
        Ok(self.position)
    }
}
