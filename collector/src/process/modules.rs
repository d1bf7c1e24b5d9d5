//! The executable and the libraries of a process, also those that never allocated.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use object::elf;

use super::loaded::{Headers, Segment};
use super::maps::Mapping;
use super::memory::read_remote;
use crate::symbols::{Identity, Sighting};
use crate::system::files::file_name;

/// In the order of their addresses.
#[derive(Default)]
pub struct Modules {
    list: Vec<LoadedModule>,
    /// The pages of each segment, in order, with the index of its module.
    pages: Vec<(Range<u64>, usize)>,
}

pub struct LoadedModule {
    pub identity: Identity,
    /// The very build that is mapped, if it could be opened.
    pub file: Option<File>,
    /// The root of the process's file system, if it is not ours.
    pub root: Option<PathBuf>,
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    /// From its first segment to its last. The gaps between them may belong to others.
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

impl Modules {
    /// `tid` is a thread of the process.
    pub fn find(tid: u32, mappings: &[Mapping]) -> Self {
        let (mut modules, page) = (Self::default(), rustix::param::page_size() as u64);
        for (index, mapping) in mappings.iter().enumerate() {
            // The header may have been moved to other memory together with the code.
            let may_start = mapping.name.starts_with('/') || mapping.executable;
            // In a small file, later segments are mapped from its first page too.
            if may_start
                && mapping.may_hold_pointers()
                && !mapping.shared
                && mapping.file_offset == 0
                && modules.at(mapping.range.start).is_none()
                && let Some(module) = LoadedModule::at(tid, &mappings[index..])
            {
                for Segment { range, .. } in &module.segments {
                    let pages =
                        range.start / page * page..range.end.div_ceil(page).saturating_mul(page);
                    let place = modules.pages.partition_point(|it| it.0.start <= pages.start);
                    modules.pages.insert(place, (pages, modules.list.len()));
                }
                modules.list.push(module);
            }
        }
        modules
    }

    pub fn at(&self, address: u64) -> Option<&LoadedModule> {
        let (pages, index) =
            self.pages[..self.pages.partition_point(|it| it.0.start <= address)].last()?;
        pages.contains(&address).then(|| &self.list[*index])
    }
}

impl Deref for Modules {
    type Target = [LoadedModule];

    fn deref(&self) -> &[LoadedModule] {
        &self.list
    }
}

impl<'a> IntoIterator for &'a Modules {
    type Item = &'a LoadedModule;
    type IntoIter = std::slice::Iter<'a, LoadedModule>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.iter()
    }
}

impl LoadedModule {
    /// The module that starts with the first of `mappings`, if one does.
    fn at(tid: u32, mappings: &[Mapping]) -> Option<Self> {
        let read = |address, buffer: &mut [u8]| {
            (read_remote(tid, address, buffer) == Ok(buffer.len())).then_some(())
        };
        let headers = Headers::read(mappings, read)?;
        let segments = Vec::from_iter(headers.segments(elf::PT_LOAD).cloned());
        let range = mappings[0].range.start..segments.iter().map(|it| it.range.end).max()?;
        let mapping_of = |segment: &Segment| {
            let index = mappings.partition_point(|it| it.range.end <= segment.range.start);
            mappings.get(index).filter(|it| it.range.contains(&segment.range.start))
        };
        // A file that the program has mapped as data has nothing executable.
        mapping_of(segments.iter().find(|it| it.flags.contains(elf::PF_X))?)
            .filter(|it| it.executable)?;
        // The code may have been moved, as for huge pages, so a later segment names the file.
        let (first, mapped) = (
            &mappings[0],
            segments.iter().rev().find_map(|segment| {
                mapping_of(segment).filter(|it| {
                    let offset = it.file_offset.wrapping_add(segment.range.start - it.range.start);
                    it.name.starts_with('/') && offset == segment.file_range.start
                })
            })?,
        );
        (first.executable || first.inode == mapped.inode).then_some(())?;

        let build_id = headers.build_id(read).unwrap_or_default();
        let mut sighting = Sighting::new(tid, mapped.range.start, mapped.name.as_bytes(), build_id);
        let holds_rings = (mappings.iter().take_while(|it| it.range.start < range.end))
            .any(|it| it.is_rings() && headers.holds(it.range.start));
        let place = |kind| headers.segments(kind).next().map(|it| it.range.clone());
        Some(Self {
            file: sighting.open(),
            root: sighting.root(),
            role: match holds_rings {
                true => Role::Own,
                false => Role::by_name(file_name(&sighting.identity.path)),
            },
            identity: sighting.identity,
            bias: headers.bias,
            range,
            segments,
            unwind_index: place(elf::PT_GNU_EH_FRAME).map(|it| it.start),
            dynamic: place(elf::PT_DYNAMIC),
            tls_size: place(elf::PT_TLS).map_or(0, |it| it.end - it.start),
        })
    }

    pub fn name(&self) -> &str {
        file_name(&self.identity.path)
    }

    /// What an address in it is called if no symbol covers it.
    pub fn label(&self, address: u64) -> String {
        format!("{}+{:#x}", self.name(), address.wrapping_sub(self.bias))
    }

    /// The segments that hold its variables.
    pub fn data(&self) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().filter(|it| it.flags.contains(elf::PF_W)).map(|it| it.range.clone())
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
