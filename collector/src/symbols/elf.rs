//! An open ELF file: its build id and its sections, unpacked where they are compressed.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use gimli::{Reader, SectionId};
use nix::sys::memfd::{MFdFlags, memfd_create};
use object::LittleEndian;
use object::elf::{self, CompressionHeader64, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::bytes::Bytes;
use crate::process::modules::Identity;
use crate::process::modules::file::{noted_build_id, reader};

/// No real section is packed tighter, and deflate can't do much more.
const EXPANSION_LIMIT: usize = 1000;

/// `None` if the file is not 64-bit ELF, and empty if it has no build id. The checksum of a
/// supplementary file of DWARF 5 serves as one.
pub fn build_id(file: &File) -> Option<Vec<u8>> {
    let checksum = || {
        let data = &reader(file);
        let sections = FileHeader64::parse(data).ok()?.sections(LittleEndian, data).ok()?;
        let (_, section) = sections.section_by_name(LittleEndian, b".debug_sup")?;
        let link = Supplement::parse(section.data(LittleEndian, data).ok()?)?;
        link.is_this_file.then_some(link.checksum)
    };
    noted_build_id(file).map(|id| if id.is_empty() { checksum().unwrap_or(id) } else { id })
}

/// The section `.debug_sup`, which both a supplementary file and those that refer to it have.
struct Supplement {
    is_this_file: bool,
    path: String,
    checksum: Vec<u8>,
}

impl Supplement {
    fn parse(section: &[u8]) -> Option<Self> {
        let mut rest = gimli::EndianSlice::new(section, gimli::LittleEndian);
        let (_version, is_this_file) = (rest.read_u16().ok()?, rest.read_u8().ok()? != 0);
        let path = rest.read_null_terminated_slice().ok()?.to_string_lossy().into_owned();
        let length = rest.read_uleb128().ok()? as usize;
        Some(Self { is_this_file, path, checksum: rest.get(..length)?.to_vec() })
    }
}

/// A file whose reads fail once another build has been written over it.
struct CheckedFile {
    file: Arc<File>,
    build_id: Vec<u8>,
    length: u64,
    modified: Cell<SystemTime>,
}

impl CheckedFile {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)?;
        let metadata = self.file.metadata()?;
        let modified = metadata.modified()?;
        let only_touched =
            || !self.build_id.is_empty() && build_id(&self.file).as_ref() == Some(&self.build_id);
        if metadata.len() != self.length || (modified != self.modified.get() && !only_touched()) {
            return Err(io::Error::other("the file was rewritten"));
        }
        self.modified.set(modified);
        Ok(())
    }
}

type SectionName = fn(SectionId) -> Option<&'static str>;

/// A section's name and header.
type Section = (Box<[u8]>, SectionHeader64<LittleEndian>);

/// The DWARF sections of one file.
pub type Sections = gimli::Dwarf<Bytes>;

pub struct Elf {
    file: Rc<CheckedFile>,
    sections: Vec<Section>,
}

impl Elf {
    pub fn new(file: impl Into<Arc<File>>) -> Option<Self> {
        let file = file.into();
        let metadata = file.metadata().ok()?;
        let sections = wanted_sections(&file).unwrap_or_default();
        let (length, modified) = (metadata.len(), Cell::new(metadata.modified().ok()?));
        let file = CheckedFile { build_id: build_id(&file)?, file, length, modified };
        Some(Self { file: Rc::new(file), sections })
    }

    /// `None` if another build has been written over the module's file.
    pub(super) fn of_module(identity: &Identity, file: Arc<File>) -> Option<Self> {
        // From here on, `CheckedFile` notices a rewrite itself.
        Self::new(Arc::clone(&file)).filter(|_| identity.fits(&file))
    }

    pub fn build_id(&self) -> &[u8] {
        &self.file.build_id
    }

    /// The checksum of the whole file, as a debug link has it.
    pub fn checksum(&self) -> Option<u32> {
        let mut hashed = flate2::CrcReader::new(self.range(0, self.file.length)?);
        io::copy(&mut hashed, &mut io::sink()).ok()?;
        Some(hashed.crc().sum())
    }

    pub fn has_dwarf(&self) -> bool {
        self.header(".debug_info").is_some() && self.header(".debug_line").is_some()
    }

    /// The path and the build id of the file into which dwz moved what this one shares with others.
    pub fn supplement(&self) -> Option<(String, Vec<u8>)> {
        if let Some(mut link) = self.section(".gnu_debugaltlink") {
            let path = link.read_null_terminated_slice().ok()?.text().ok()?;
            return Some((path, link.to_slice().ok()?.into()));
        }
        let link = Supplement::parse(&self.section(".debug_sup")?.to_slice().ok()?)?;
        (!link.is_this_file).then_some((link.path, link.checksum))
    }

    pub fn section(&self, name: &str) -> Option<Bytes> {
        // BOLT leaves the compiler's constants under this name, and gives the usual one to its own.
        let original = (name == ".rodata").then(|| self.header(".bolt.org.rodata")).flatten();
        let (found, header) = original.or_else(|| self.header(name))?;
        let (offset, length) = header.file_range(LittleEndian)?;
        let mut bytes = self.range(offset, length)?;
        // GNU's older way of compressing: a mark, the length, and a zlib stream.
        if found.starts_with(b".zdebug") {
            (bytes.read_u8_array() == Ok(*b"ZLIB")).then_some(())?;
            let length = u64::from_be_bytes(bytes.read_u8_array().ok()?) as usize;
            let length = length.min(bytes.len() * EXPANSION_LIMIT);
            return Some(Bytes::unpacked(length, flate2::read::ZlibDecoder::new(bytes)));
        }
        if !header.sh_flags(LittleEndian).contains(elf::SHF_COMPRESSED) {
            return Some(bytes);
        }
        let packing: [u8; size_of::<CompressionHeader64<LittleEndian>>()] =
            bytes.read_u8_array().ok()?;
        let (packing, _) = object::from_bytes::<CompressionHeader64<_>>(&packing).ok()?;
        let length =
            (packing.ch_size.get(LittleEndian) as usize).min(bytes.len() * EXPANSION_LIMIT);
        match packing.ch_type.get(LittleEndian) {
            elf::ELFCOMPRESS_ZLIB => {
                Some(Bytes::unpacked(length, flate2::read::ZlibDecoder::new(bytes)))
            }
            elf::ELFCOMPRESS_ZSTD => Some(Bytes::unpacked(length, zstd::Decoder::new(bytes).ok()?)),
            _ => None,
        }
    }

    /// Up to `length` bytes from an address in a section that is loaded and holds no code.
    pub fn loaded_bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        self.sections.iter().find_map(|(_, header)| {
            header.sh_flags(LittleEndian).contains(elf::SHF_ALLOC).then_some(())?;
            let (offset, size) = header.file_range(LittleEndian)?;
            let skipped =
                address.checked_sub(header.sh_addr(LittleEndian)).filter(|&it| it < size)?;
            let bytes =
                self.range(offset.checked_add(skipped)?, (size - skipped).min(length as u64))?;
            Some(bytes.to_slice().ok()?.into())
        })
    }

    /// Gives gimli each DWARF section under its `name`, or an empty one if the file lacks it.
    pub fn loader(&self, name: SectionName) -> impl FnMut(SectionId) -> gimli::Result<Bytes> {
        let absent = Bytes::default();
        move |id| Ok(name(id).and_then(|name| self.section(name)).unwrap_or_else(|| absent.clone()))
    }

    /// The MiniDebugInfo: an embedded file with the symbols that stripping removed.
    pub fn embedded(&self) -> Option<Self> {
        let packed = self.section(".gnu_debugdata")?;
        let limit = (packed.len() * EXPANSION_LIMIT) as u64;
        let mut copy = File::from(memfd_create("symbols", MFdFlags::MFD_CLOEXEC).ok()?);
        io::copy(&mut lzma_rust2::XzReader::new(packed, false).take(limit), &mut copy).ok()?;
        Self::new(copy)
    }

    fn header(&self, name: &str) -> Option<&Section> {
        let packed = name.strip_prefix(".debug").map(str::as_bytes);
        self.sections.iter().find(|(other, _)| {
            **other == *name.as_bytes()
                || packed.is_some() && other.strip_prefix(b".zdebug") == packed
        })
    }

    fn range(&self, start: u64, length: u64) -> Option<Bytes> {
        let file = Rc::clone(&self.file);
        (start.checked_add(length)? <= file.length).then(|| {
            Bytes::new(length as usize, move |offset, buffer| {
                file.read(start + offset as u64, buffer)
            })
        })
    }
}

/// The sections that have content but hold no code.
fn wanted_sections(file: &File) -> Option<Vec<Section>> {
    let data = &reader(file);
    let table = FileHeader64::parse(data).ok()?.sections(LittleEndian, data).ok()?;
    let wanted = table.iter().filter(|header| {
        header.file_range(LittleEndian).is_some_and(|(_, length)| length > 0)
            && !header.sh_flags(LittleEndian).contains(elf::SHF_EXECINSTR)
    });
    let named = wanted.filter_map(|header| {
        Some((table.section_name(LittleEndian, header).ok()?.into(), *header))
    });
    Some(named.collect())
}
