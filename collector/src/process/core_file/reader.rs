//! A core file as the source of a process's copy.

use std::io;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use nix::libc;
use object::elf::PF_W;

use super::dump::Dump;
use super::files::{FilePlaces, Files, WithFiles};
use super::layout::UNNAMED_EXECUTABLE;
use super::missing::Missing;
use super::notes::Notes;
use super::{arguments, input, layout};
use crate::process::elf::ElfImage;
use crate::process::maps::Mapping;
use crate::process::modules::{FoundFile, Identity};
use crate::process::procfs::DELETED;
use crate::process::source::{Source, UsedPages};
use crate::process::{Memory, Thread, page_size};

pub struct CoreFile {
    pub pid: u32,
    pub parent_pid: u32,
    /// Its secrets are not masked.
    pub command: Vec<String>,
    /// As the process knew it.
    pub executable: String,
    /// That of which the process died.
    pub signal: Option<i32>,
    /// In the order of their ids.
    pub threads: Vec<Thread>,
    /// In the order of their addresses.
    pub mappings: Vec<Mapping>,
    pub missing: Missing,
    dump: Dump,
    files: Files,
    places: FilePlaces,
}

impl CoreFile {
    pub fn open(path: &Path, places: FilePlaces) -> Result<Self> {
        let (dump, notes) = Dump::read(input::open(path)?)?;
        let notes = Notes::parse(&notes, &dump);
        ensure!(
            notes.told(libc::AT_PAGESZ).is_none_or(|it| it == page_size()),
            "its machine has another size of pages than this one"
        );
        let mut mappings = layout::mappings(&dump, &notes);
        let files = Files::find(&dump, &notes, &mut mappings, &places)?;
        let mut executable = notes.name.clone();
        if let Some((inode, index)) = files.executable {
            layout::name_heap(&mut mappings, &files.images[index]);
            let mapping = mappings.iter().find(|it| it.inode == inode);
            executable = mapping.map_or(executable, |it| it.name.trim_end_matches(DELETED).into());
        }
        if let Some(given) = places.executable.as_ref().filter(|_| executable == UNNAMED_EXECUTABLE)
        {
            executable = given.to_string_lossy().into();
        }
        Ok(Self {
            missing: Missing::find(&dump, &notes, &mappings, &files),
            command: arguments::command(&dump, &notes).unwrap_or_else(|| vec![executable.clone()]),
            // gdb gives the signal with which it has stopped the process.
            signal: (notes.signal != 0 && !notes.are_from_gdb).then_some(notes.signal),
            pid: notes.pid,
            parent_pid: notes.parent_pid,
            threads: notes.threads,
            executable,
            mappings,
            dump,
            files,
            places,
        })
    }

    fn read_some(&self, address: u64, buffer: &mut [u8]) -> usize {
        let file_of = &|mapping: &Mapping| self.files.opened.get(&mapping.inode);
        WithFiles { dump: &self.dump, mappings: &self.mappings, file_of }.read_some(address, buffer)
    }

    /// Whether it has a module's header, code or constants. A core may have those too.
    fn is_constant(&self, mapping: &Mapping) -> bool {
        let (images, start) = (&self.files.images, mapping.range.start);
        let begins_below = |it: &ElfImage| {
            it.segments.first().is_some_and(|it| layout::pages(&it.range).start <= start)
        };
        let image = images[..images.partition_point(begins_below)].last();
        let segments = image.into_iter().flat_map(|it| &it.segments);
        let last = segments.rev().find(|it| layout::pages(&it.range).contains(&start));
        mapping.inode != 0 && !mapping.writable && last.is_some_and(|it| !it.flags.contains(PF_W))
    }
}

impl Memory for CoreFile {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_some(address, buffer) == buffer.len()).then_some(())
    }

    fn touched(&self, ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        ranges.into_iter().flat_map(|range| self.dump.written(range)).collect()
    }
}

impl Source for CoreFile {
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.read_some(address, buffer))
    }

    fn used_pages(&self) -> UsedPages<'_> {
        Box::new(|mapping, range| match self.is_constant(mapping) {
            true => Vec::new(),
            false => self.dump.written(range),
        })
    }

    fn module_file(&self, mapping: &Mapping, build_id: Vec<u8>) -> FoundFile {
        let file = self.files.opened.get(&mapping.inode).and_then(|it| it.try_clone().ok());
        let is_executable = self.files.executable.is_some_and(|it| it.0 == mapping.inode);
        // Its debug files may lie beside it.
        let given = self.places.executable.as_ref().filter(|_| is_executable);
        let path = match given.and_then(|it| std::path::absolute(it).ok()) {
            Some(path) => path.to_string_lossy().into(),
            None => mapping.name.trim_end_matches(DELETED).into(),
        };
        let identity = Identity::of_file(path, build_id, file.as_ref());
        FoundFile { identity, file, root: self.places.root.clone() }
    }
}
