//! What makes a module the one that it is, and how its file is found. Stacks and heap graphs
//! both go by this.
//!
//! A module is known by the build id in its memory. Without one there, it is known by the stamp of
//! the mapped file. A path alone proves nothing.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heaptrace_shared::event::{FileStamp, ModuleEvent};

use super::debug_files::open_plain;
use super::elf::{Elf, build_id};
use super::handed;
use crate::process::maps::{Mapping, mappings};
use crate::process::procfs::{self, DELETED};
use crate::system::files::{descriptor_path, file_name, is_same_file};
use crate::trace::Module;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub path: String,
    /// Empty if none is loaded.
    build_id: Vec<u8>,
    /// Only without a build id. If both are missing, no file fits.
    stamp: Option<FileStamp>,
}

impl Identity {
    fn fits(&self, file: &File) -> bool {
        match &self.build_id[..] {
            [] => self.stamp.is_some() && FileStamp::of(file) == self.stamp,
            id => build_id(file).is_some_and(|it| it == id),
        }
    }

    /// `None` if another build has been written over the file.
    pub(super) fn read(&self, file: Arc<File>) -> Option<Elf> {
        // From here on, `Elf` notices a rewrite itself.
        Elf::new(Arc::clone(&file)).filter(|_| self.fits(&file))
    }

    /// As the trace has it. Its file may have a build id in a section that is not loaded.
    pub fn module(&self, file: Option<&File>) -> Module {
        let unloaded = file.filter(|file| self.build_id.is_empty() && self.fits(file));
        let build_id = unloaded.and_then(build_id).unwrap_or_else(|| self.build_id.clone());
        Module { path: self.path.clone(), build_id }
    }
}

/// A module where a process has it mapped.
#[derive(Clone)]
pub struct Sighting {
    pub identity: Identity,
    path: PathBuf,
    pid: u32,
    /// Some address at which its file is mapped.
    address: u64,
}

impl Sighting {
    /// From the library's event.
    pub fn announced(pid: u32, event: ModuleEvent, payload: &[u8]) -> Option<Self> {
        let (stamp, rest) = payload.split_first_chunk()?;
        let (build_id, path) = rest.split_at_checked(event.build_id_length.into())?;
        let path = path.split(|&byte| byte == 0).next()?;
        let mut sighting = Self::new(pid, event.start, path, build_id.to_vec());
        sighting.identity.stamp = FileStamp::from_bytes(stamp);
        Some(sighting)
    }

    pub fn new(pid: u32, address: u64, path: &[u8], build_id: Vec<u8>) -> Self {
        let path = path.strip_suffix(DELETED.as_bytes()).unwrap_or(path);
        let identity =
            Identity { path: String::from_utf8_lossy(path).into(), build_id, stamp: None };
        Self { identity, path: OsStr::from_bytes(path).into(), pid, address }
    }

    /// Whether its identity can be told from others without its file.
    pub fn has_build_id(&self) -> bool {
        !self.identity.build_id.is_empty()
    }

    /// The root of the process's file system, if it is not ours.
    pub fn root(&self) -> Option<PathBuf> {
        let root = self.in_process("root");
        (root.exists() && !is_same_file(&root, "/".as_ref())).then_some(root)
    }

    /// Opens the build that is mapped, though it may be deleted, replaced, or under another root.
    /// If nothing identified it so far, the file does from now on.
    pub fn open(&mut self) -> Option<File> {
        if self.has_build_id() || self.identity.stamp.is_some() {
            let fits = |file: &File| self.identity.fits(file);
            return (self.at_path(&self.path).find(fits))
                .or_else(|| handed::find(fits))
                .or_else(|| self.of_mapping(&self.mapping()?, fits))
                .or_else(|| open_plain(&self.in_process("exe")).filter(fits));
        }
        let mapping = self.mapping()?;
        // An inode's number is not given away while it is mapped, but other file systems have it too.
        let is_mapped =
            |file: &File| FileStamp::of(file).is_some_and(|it| it.inode == mapping.inode);
        let is_namesake = |file: &File| {
            let path = fs::read_link(descriptor_path(file)).unwrap_or_default();
            is_mapped(file) && path.ends_with(file_name(&mapping.name))
        };
        let file = (self.of_mapping(&mapping, is_mapped))
            .or_else(|| handed::find(is_namesake))
            .or_else(|| open_plain(&self.in_process("exe")).filter(is_namesake))?;
        self.identity.stamp = FileStamp::of(&file);
        Some(file)
    }

    fn mapping(&self) -> Option<Mapping> {
        let mut files = mappings(self.pid).ok()?.into_iter().filter(|it| it.name.starts_with('/'));
        files.find(|it| it.range.contains(&self.address))
    }

    /// The first way takes a privilege.
    fn of_mapping(&self, mapping: &Mapping, fits: impl Fn(&File) -> bool) -> Option<File> {
        let link = format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end);
        let direct = open_plain(&self.in_process(&link));
        direct.into_iter().chain(self.at_path(mapping.name.as_ref())).find(fits)
    }

    /// As the process sees the path, and then as we do.
    fn at_path(&self, path: &Path) -> impl Iterator<Item = File> {
        let theirs = self.in_process("root").join(path.strip_prefix("/").unwrap_or(path));
        [theirs, path.to_owned()].into_iter().filter_map(|path| open_plain(&path))
    }

    fn in_process(&self, name: &str) -> PathBuf {
        procfs::path(self.pid, name)
    }
}
