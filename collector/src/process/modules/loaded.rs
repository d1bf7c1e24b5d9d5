//! The executable and the libraries of a process, also those that never allocated.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use heaptrace_shared::attach::ENTRY;
use object::elf;

use super::identity::{FoundFile, Identity};
use crate::process::LiveSource;
use crate::process::eh_frames::UnwindIndexes;
use crate::process::elf::{ElfImage, Segment};
use crate::process::maps::{Mapping, mapping_at, page_size};
use crate::process::memory::Memory;
use crate::process::musl::Musl;
use crate::process::source::Source;
use crate::system::files::file_name;

/// A longer list is corrupt.
const MOST_MODULES: usize = 1 << 14;

/// In the order of their addresses.
#[derive(Default)]
pub struct Modules {
    list: Vec<LoadedModule>,
    /// The pages of each segment, in order, with the index of its module.
    pages: Vec<(Range<u64>, usize)>,
    /// The C library, if it is that one.
    pub musl: Option<Musl>,
    /// If the executable is statically linked.
    pub static_indexes: Option<UnwindIndexes>,
    /// Where the C library's code begins in such an executable, once its symbols have told.
    pub static_c_code: Option<u64>,
}

/// An [`ElfImage`], whose fields and methods it has too, with its file.
pub struct LoadedModule {
    image: ElfImage,
    pub identity: Identity,
    /// The very build that is mapped, if it could be opened.
    pub file: Option<File>,
    /// The root of the process's file system, if it is not ours.
    pub root: Option<PathBuf>,
    /// From its first segment to its last. The gaps between them may belong to others.
    pub range: Range<u64>,
    pub role: Role,
    /// It is the executable, and has the C library linked in.
    pub is_static: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    /// libc, and libpthread where that is separate. musl's is its loader too.
    CLibrary,
    Loader,
    /// `libheaptrace.so`
    Own,
}

impl Modules {
    /// `tid` is a thread of the process.
    pub fn find(tid: u32, mappings: &[Mapping]) -> Self {
        Self::of(&LiveSource::open(tid), mappings)
    }

    pub fn of(source: &dyn Source, mappings: &[Mapping]) -> Self {
        let (mut modules, page) = (Self::default(), page_size());
        for (index, mapping) in mappings.iter().enumerate() {
            // The header may have been moved to other memory together with the code.
            let may_start = mapping.name.starts_with('/') || mapping.executable;
            // In a small file, later segments are mapped from its first page too.
            if may_start
                && mapping.may_hold_pointers()
                && !mapping.shared
                && mapping.file_offset == 0
                && modules.at(mapping.range.start).is_none()
                && let Some(module) = LoadedModule::at(source, &mappings[index..])
            {
                for Segment { range, .. } in &module.segments {
                    let pages =
                        range.start / page * page..range.end.div_ceil(page).saturating_mul(page);
                    let place = modules.pages.partition_point(|it| it.0.start <= pages.start);
                    modules.pages.insert(place, (pages, modules.list.len()));
                }
                if module.role == Role::CLibrary && modules.musl.is_none() {
                    modules.musl = Musl::of(&module, source);
                }
                modules.list.push(module);
            }
        }
        // Such a program may still open libraries, and with them a second C library.
        let is_alone = modules.iter().all(|it| it.role == Role::Program);
        if let Some(first) = modules.list.iter_mut().find(|it| it.role == Role::Program)
            && !first.has_interpreter
            && (is_alone || first.bias == 0)
        {
            (first.is_static, modules.static_indexes) = (true, Some(UnwindIndexes::default()));
            modules.musl = modules.musl.or_else(|| Musl::linked_into(first, source));
        }
        modules
    }

    /// Whose code this is. A statically linked executable has the C library's too.
    pub fn role_at(&self, code: u64) -> Option<Role> {
        let module = self.at(code)?;
        let is_linked_in = module.is_static && self.static_c_code.is_some_and(|it| it <= code);
        Some(if is_linked_in { Role::CLibrary } else { module.role })
    }

    pub fn at(&self, address: u64) -> Option<&LoadedModule> {
        let (pages, index) =
            self.pages[..self.pages.partition_point(|it| it.0.start <= address)].last()?;
        pages.contains(&address).then(|| &self.list[*index])
    }

    /// The address of the loader's record of each module, in the order in which it has loaded them.
    pub fn link_maps(
        &self,
        memory: &dyn Memory,
    ) -> impl Iterator<Item = (u64, Option<&LoadedModule>)> {
        let debug =
            self.iter().find_map(|it| it.dynamic_value(elf::DT_DEBUG).filter(|&it| it != 0));
        link_maps(memory, debug.unwrap_or(0)).map(|(link, dynamic)| (link, self.at(dynamic)))
    }
}

/// The loader's list of modules: the address of each `struct link_map`, and of its module's dynamic
/// section. `debug` is the address of the loader's `struct r_debug`.
pub fn link_maps(memory: &dyn Memory, debug: u64) -> impl Iterator<Item = (u64, u64)> {
    // The public fields are the bias, the name, the dynamic section and the next entry.
    let read = |link: u64| memory.fields(link).map(|[_, _, dynamic, next]| (link, dynamic, next));
    let first = memory.word(debug.wrapping_add(8)).and_then(read);
    let links = std::iter::successors(first, move |&(.., next)| read(next));
    links.take(MOST_MODULES).map(|(link, dynamic, _)| (link, dynamic))
}

impl Deref for LoadedModule {
    type Target = ElfImage;

    fn deref(&self) -> &ElfImage {
        &self.image
    }
}

impl Deref for Modules {
    type Target = [LoadedModule];

    fn deref(&self) -> &[LoadedModule] {
        &self.list
    }
}

impl LoadedModule {
    /// The module that starts with the first of `mappings`, if one does.
    fn at(source: &dyn Source, mappings: &[Mapping]) -> Option<Self> {
        let image = ElfImage::read(source, mappings)?;
        let (first, segments) = (&mappings[0], &image.segments);
        let range = first.range.start..segments.iter().map(|it| it.range.end).max()?;
        let mapping_of = |segment: &Segment| mapping_at(mappings, segment.range.start);
        // A file that the program has mapped as data has nothing executable.
        mapping_of(segments.iter().find(|it| it.flags.contains(elf::PF_X))?)
            .filter(|it| it.executable)?;
        // The code may have been moved, as for huge pages, so a later segment names the file.
        let mapped = segments.iter().rev().find_map(|segment| {
            let mapping = mapping_of(segment).filter(|it| it.name.starts_with('/'))?;
            let offset =
                mapping.file_offset.wrapping_add(segment.range.start - mapping.range.start);
            (offset == segment.file_range.start).then_some(mapping)
        })?;
        (first.executable || first.inode == mapped.inode).then_some(())?;

        let build_id = image.build_id(source).unwrap_or_default();
        let FoundFile { identity, file, root } = source.module_file(mapped, build_id);
        let holds_rings = (mappings.iter().take_while(|it| it.range.start < range.end))
            .any(|it| it.is_rings() && image.holds(it.range.start));
        // It stays loaded after a detach, without them.
        let is_named = file_name(&identity.path).contains("heaptrace");
        let is_own = holds_rings || is_named && image.symbol(source, ENTRY).is_some();
        let role = if is_own { Role::Own } else { Role::by_name(&identity.path) };
        Some(Self { image, identity, file, root, range, role, is_static: false })
    }

    pub fn has_c_library(&self) -> bool {
        self.role == Role::CLibrary || self.is_static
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
        let segment = self.segment_at(address)?;
        let start = segment.file_range.start.checked_add(address - segment.range.start)?;
        (start.checked_add(buffer.len() as u64)? <= segment.file_range.end).then_some(())?;
        self.file.as_ref()?.read_exact_at(buffer, start).ok()
    }
}

impl Role {
    pub fn by_name(path: &str) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| file_name(path).starts_with(it));
        if starts(&["libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "ld-musl"]) {
            Self::CLibrary
        } else if starts(&["ld-linux", "ld-2."]) {
            Self::Loader
        } else {
            Self::Program
        }
    }
}
