//! The executable and the libraries of a process, also those that never allocated.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::memory::read_remote;
use crate::collect::symbols;
use crate::system::files::file_name;
use crate::system::maps::Mapping;
use crate::trace::Module;

/// The headers and the build id lie this near the start of a module.
const HEAD: usize = 4096;

pub struct LoadedModule {
    pub module: Module,
    /// The very build that is mapped, if it could be opened.
    pub file: Option<File>,
    /// The root of the process's file system, if it is not ours.
    pub root: Option<PathBuf>,
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    pub range: Range<u64>,
    pub role: Role,
    pub segments: Vec<Segment>,
    /// The address of `.eh_frame_hdr`.
    pub unwind_index: Option<u64>,
    /// Its dynamic section.
    pub dynamic: Option<Range<u64>>,
    /// The size of its thread-local variables.
    pub tls_size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    /// libc, and libpthread where that is separate.
    CLibrary,
    Loader,
    /// `libheaptrace.so`
    Own,
}

pub struct Segment {
    /// In the process.
    pub range: Range<u64>,
    pub file_range: Range<u64>,
    pub writable: bool,
}

/// In the order of their addresses. `tid` is a thread of the process.
pub fn loaded_modules(tid: u32, mappings: &[Mapping]) -> Vec<LoadedModule> {
    let root = symbols::foreign_root(tid);
    let firsts = mappings.iter().enumerate().filter(|(_, mapping)| {
        let is_file = mapping.name.starts_with('/') && mapping.may_hold_pointers();
        is_file && !mapping.shared && mapping.file_offset == 0
    });
    let mut modules: Vec<LoadedModule> = Vec::new();
    for (index, mapping) in firsts {
        // In a small file, later segments are mapped from its first page too.
        if modules.last().is_none_or(|last| last.range.end <= mapping.range.start) {
            modules.extend(LoadedModule::at(tid, &mappings[index..], &root));
        }
    }
    modules
}

impl LoadedModule {
    /// The module that starts with the first of `mappings`, if one does.
    fn at(tid: u32, mappings: &[Mapping], root: &Option<PathBuf>) -> Option<Self> {
        let (start, name) = (mappings[0].range.start, &mappings[0].name);
        let mut head = vec![0; HEAD];
        read_remote(tid, start, &mut head).ok()?;
        let (head, endian) = (&head[..], LittleEndian);
        let headers = FileHeader64::parse(head).ok()?.program_headers(endian, head).ok()?;
        let of_type = |wanted| headers.iter().filter(move |it| it.p_type(endian) == wanted);

        let first = of_type(elf::PT_LOAD).next()?;
        let bias = start.wrapping_sub(first.p_vaddr(endian)).wrapping_add(first.p_offset(endian));
        let span = |start: u64, length: u64| Some(start..start.checked_add(length)?);
        let segments = of_type(elf::PT_LOAD).map(|it| {
            Some(Segment {
                range: span(bias.wrapping_add(it.p_vaddr(endian)), it.p_memsz(endian))?,
                file_range: span(it.p_offset(endian), it.p_filesz(endian))?,
                writable: it.p_flags(endian).contains(elf::PF_W),
            })
        });
        let segments: Vec<Segment> = segments.collect::<Option<_>>()?;
        let range = start..segments.last()?.range.end;
        let within = || mappings.iter().take_while(|mapping| mapping.range.start < range.end);
        // A file that the program has mapped as data has nothing executable.
        within().find(|mapping| mapping.executable && mapping.name == *name)?;

        let notes = of_type(elf::PT_NOTE).filter_map(|it| it.notes(endian, head).ok()?);
        let build_id = (notes.flat_map(|notes| notes.map_while(Result::ok)))
            .find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(endian) == elf::NT_GNU_BUILD_ID)
            .map_or(Vec::new(), |note| note.desc().to_vec());
        let path = name.strip_suffix(" (deleted)").unwrap_or(name);
        let is_own = within().any(Mapping::is_rings);
        Some(Self {
            file: symbols::open_module(Path::new(path), &build_id, tid, start),
            module: Module { path: path.to_owned(), build_id },
            root: root.clone(),
            bias,
            range,
            role: if is_own { Role::Own } else { Role::by_name(file_name(path)) },
            segments,
            unwind_index: (of_type(elf::PT_GNU_EH_FRAME).next())
                .map(|it| bias.wrapping_add(it.p_vaddr(endian))),
            dynamic: (of_type(elf::PT_DYNAMIC).next())
                .and_then(|it| span(bias.wrapping_add(it.p_vaddr(endian)), it.p_memsz(endian))),
            tls_size: of_type(elf::PT_TLS).next().map_or(0, |it| it.p_memsz(endian)),
        })
    }

    pub fn name(&self) -> &str {
        file_name(&self.module.path)
    }

    /// What an address in it is called if no symbol covers it.
    pub fn label(&self, address: u64) -> String {
        format!("{}+{:#x}", self.name(), address.wrapping_sub(self.bias))
    }

    /// The segments that hold its variables.
    pub fn data(&self) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().filter(|it| it.writable).map(|it| it.range.clone())
    }

    /// Reads what its file has for an address of the process.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let segment = self.segments.iter().find(|segment| segment.range.contains(&address))?;
        let start = segment.file_range.start.checked_add(address - segment.range.start)?;
        (start.checked_add(buffer.len() as u64)? <= segment.file_range.end).then_some(())?;
        self.file.as_ref()?.read_exact_at(buffer, start).ok()
    }
}

impl Role {
    fn by_name(name: &str) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if starts(&["libc.so", "libc-2.", "libpthread.so", "libpthread-2."]) {
            Self::CLibrary
        } else if starts(&["ld-linux", "ld-2."]) {
            Self::Loader
        } else {
            Self::Program
        }
    }
}
