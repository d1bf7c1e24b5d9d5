//! The files of a core's modules. A core leaves out the pages that are as these have them, but for
//! the first of each. That page tells whether a file is the right build.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hashbrown::HashMap;
use nix::libc;
use object::LittleEndian as LE;
use object::elf::{ELFMAG, FileHeader64, PF_W, PF_X};

use super::dump::{Dump, read_parts, value};
use super::layout::{UNNAMED_EXECUTABLE, pages};
use super::notes::Notes;
use crate::process::elf::ElfImage;
use crate::process::maps::{Mapping, mapping_at};
use crate::process::modules::file::{noted_build_id, open_plain};
use crate::process::procfs::DELETED;
use crate::process::{Memory, page_size};

/// Where the user says that the files are.
#[derive(Clone, Default)]
pub struct FilePlaces {
    pub executable: Option<PathBuf>,
    /// It stands for the root of the process's file system.
    pub root: Option<PathBuf>,
}

#[derive(Default)]
pub struct Files {
    /// By the made-up inode of their mappings.
    pub opened: HashMap<u64, File>,
    /// Those whose headers are in the core or in a file, in the order of their addresses.
    pub images: Vec<ElfImage>,
    /// The inode of the executable, and its index in `images`.
    pub executable: Option<(u64, usize)>,
    /// The paths of the modules whose build was not found.
    pub lacking: Vec<String>,
    /// The core lacks a module's first page, so its file was chosen by its layout alone.
    pub has_unverified: bool,
}

/// The core's memory, and where that has a gap by design, that of the files.
pub struct WithFiles<'a> {
    pub dump: &'a Dump,
    pub mappings: &'a [Mapping],
    pub file_of: &'a dyn Fn(&Mapping) -> Option<&'a File>,
}

impl WithFiles<'_> {
    pub fn read_some(&self, address: u64, buffer: &mut [u8]) -> usize {
        read_parts(address, buffer, |at, rest| match self.dump.read_in_segment(at, rest) {
            0 => self.read_in_file(at, rest).unwrap_or(0),
            count => count,
        })
    }

    fn read_in_file(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let mapping = mapping_at(self.mappings, address)?;
        let distance = address - mapping.range.start;
        // What was cut off had been changed, unless it is only the header.
        let promised = self.dump.segment_at(address).map_or(0, |it| it.promised);
        (distance >= promised || (mapping.file_offset == 0 && !mapping.writable)).then_some(())?;
        let length = (mapping.range.end - address).min(buffer.len() as u64) as usize;
        let offset = mapping.file_offset.checked_add(distance)?;
        (self.file_of)(mapping)?.read_at(&mut buffer[..length], offset).ok()
    }
}

impl Memory for WithFiles<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_some(address, buffer) == buffer.len()).then_some(())
    }
}

impl Files {
    /// Gives the modules' `mappings` the rights that the core does not tell. Fails without the right
    /// executable: every name and type would be wrong or missing.
    pub fn find(
        dump: &Dump,
        notes: &Notes,
        mappings: &mut [Mapping],
        places: &FilePlaces,
    ) -> Result<Self> {
        let entry = notes.told(libc::AT_ENTRY);
        let of_entry = entry.and_then(|it| mapping_at(mappings, it)).filter(|it| it.inode != 0);
        let main = of_entry.or_else(|| mappings.iter().find(|it| it.inode != 0)).map(|it| it.inode);
        let mut files = Self::default();
        for index in 0..mappings.len() {
            let first = &mappings[index];
            let is_inside = files.images.last().is_some_and(|last| {
                last.segments.iter().any(|it| pages(&it.range).contains(&first.range.start))
            });
            if first.inode == 0 || first.file_offset != 0 || is_inside {
                continue;
            }
            let (inode, path) = (first.inode, first.name.trim_end_matches(DELETED).to_owned());
            let start = first.range.start;
            let is_main = main == Some(inode) && files.executable.is_none();
            let build = Build::new(dump, &mappings[index..], entry.filter(|_| is_main));
            let paths = places.candidates(&path, is_main);
            let found = paths.iter().find_map(|it| build.matching(open_plain(it)?));
            let is_named = path != UNNAMED_EXECUTABLE || places.executable.is_some();
            if is_main && is_named && found.is_none() {
                return build.refuse(&path, &paths);
            }
            let (file, image) = found.unzip();
            let image = image.or(build.image.filter(|it| is_loaded(it, &mappings[index..])));
            let Some(image) = image else { continue };
            files.has_unverified |= dump.segment_at(start).is_none_or(|it| it.promised == 0);
            match file {
                Some(file) => _ = files.opened.insert(inode, file),
                None => files.lacking.push(path),
            }
            set_rights(dump, &image, &mut mappings[index..]);
            files.executable = files.executable.or(is_main.then_some((inode, files.images.len())));
            files.images.push(image);
        }
        Ok(files)
    }
}

impl FilePlaces {
    fn candidates(&self, path: &str, is_executable: bool) -> Vec<PathBuf> {
        if let Some(given) = self.executable.as_ref().filter(|_| is_executable) {
            return vec![given.clone()];
        }
        let relative = Path::new(path.trim_start_matches('/'));
        // A core has the paths that links lead to, and a copy of the files may lack the links.
        let unmerged = relative.strip_prefix("usr").ok();
        let paths = [relative].into_iter().chain(unmerged);
        let in_root = paths.filter_map(|path| Some(self.root.as_ref()?.join(path)));
        in_root.chain([path.into()]).collect()
    }
}

/// What the core knows of the file that is mapped from the first of `mappings` on.
struct Build<'a> {
    dump: &'a Dump,
    mappings: &'a [Mapping],
    first_page: Option<Vec<u8>>,
    image: Option<ElfImage>,
    id: Option<Vec<u8>>,
    /// Of an executable.
    entry: Option<u64>,
}

impl<'a> Build<'a> {
    fn new(dump: &'a Dump, mappings: &'a [Mapping], entry: Option<u64>) -> Self {
        let start = mappings[0].range.start;
        let first_page = <dyn Memory>::array(dump, start, page_size() as usize);
        let image = ElfImage::read(dump, mappings);
        let id = image.as_ref().and_then(|it| it.build_id(dump)).filter(|it| !it.is_empty());
        Self { dump, mappings, first_page, image, id, entry }
    }

    /// `None` unless `file` is this build, and was loaded as a module.
    fn matching(&self, file: File) -> Option<(File, ElfImage)> {
        let header = value::<FileHeader64<LE>>(&file, 0).filter(|it| it.e_ident.magic == ELFMAG)?;
        let is_same = match (&self.id, &self.first_page) {
            (Some(id), _) => noted_build_id(&file).as_ref() == Some(id),
            (None, Some(page)) => {
                let mut own = vec![0; page.len()];
                file.read_at(&mut own, 0).is_ok() && own == *page
            }
            (None, None) => true,
        };
        let (dump, mappings) = (self.dump, self.mappings);
        let file_of = &|it: &Mapping| (it.inode == mappings[0].inode).then_some(&file);
        let image = ElfImage::read(&WithFiles { dump, mappings, file_of }, mappings)?;
        let entry = image.bias.wrapping_add(header.e_entry.get(LE));
        let starts_alike = self.first_page.is_some() || self.entry.is_none_or(|it| it == entry);
        (is_same && starts_alike && is_loaded(&image, mappings)).then_some((file, image))
    }

    fn refuse<T>(&self, path: &str, tried: &[PathBuf]) -> Result<T> {
        let Some((other, file)) = tried.iter().find_map(|it| Some((it, open_plain(it)?))) else {
            bail!(
                "can't open its executable {:?}; give that with --exe, or the root of its \
                 container with --sysroot",
                tried[0]
            );
        };
        let ids = match (&self.id, noted_build_id(&file).filter(|it| !it.is_empty())) {
            (Some(wanted), Some(id)) if *wanted != id => {
                format!(" (build id {}, not {})", hex::encode(id), hex::encode(wanted))
            }
            _ => String::new(),
        };
        let of = if path == UNNAMED_EXECUTABLE { String::new() } else { format!(" of {path:?}") };
        bail!(
            "{other:?} is not the executable that made it{ids}; give that very build{of} with --exe"
        )
    }
}

/// Whether the last segment of `image` is mapped from the same file as the first of `mappings`, and by
/// itself. That is not so for a file that the program has mapped as data.
fn is_loaded(image: &ElfImage, mappings: &[Mapping]) -> bool {
    let last = image.segments.iter().rfind(|it| !it.file_range.is_empty());
    last.is_some_and(|segment| {
        mapping_at(&mappings[1..], segment.range.start).is_some_and(|it| {
            let offset = it.file_offset.wrapping_add(segment.range.start - it.range.start);
            it.inode == mappings[0].inode && offset == segment.file_range.start
        })
    })
}

fn set_rights(dump: &Dump, image: &ElfImage, mappings: &mut [Mapping]) {
    for segment in &image.segments {
        let range = pages(&segment.range);
        let first = mappings.partition_point(|it| it.range.start < range.start);
        for mapping in mappings[first..].iter_mut().take_while(|it| it.range.start < range.end) {
            if dump.segment_at(mapping.range.start).is_none() {
                mapping.executable |= segment.flags.contains(PF_X);
                mapping.writable |= segment.flags.contains(PF_W);
            }
        }
    }
}
