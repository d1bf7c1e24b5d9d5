//! Tells one build of a module from another, and opens the file of the build that is mapped. Stacks
//! and heap graphs both go by this.
//!
//! A module is known by the build id in its memory. Without one there, it is known by the stamp of
//! the mapped file: its inode, size and time. A path alone proves nothing.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use heaptrace_shared::event::{FileStamp, ModuleEvent};

use super::file::{noted_build_id, open_plain};
use super::received;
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
    /// For a module whose `file`, if there is one, is known to be the right build.
    pub fn of_file(path: String, build_id: Vec<u8>, file: Option<&File>) -> Self {
        let stamp = file.filter(|_| build_id.is_empty()).and_then(FileStamp::of);
        Self { path, build_id, stamp }
    }

    /// Whether the file is this very build.
    pub fn fits(&self, file: &File) -> bool {
        match &self.build_id[..] {
            [] => self.stamp.is_some() && FileStamp::of(file) == self.stamp,
            id => noted_build_id(file).is_some_and(|it| it == id),
        }
    }

    /// Whether it has a build id or a stamp, and so can be told from others without its file.
    pub fn is_known(&self) -> bool {
        !self.build_id.is_empty() || self.stamp.is_some()
    }

    /// As the trace has it. Its file may have a build id in a section that is not loaded.
    pub fn module(&self, file: Option<&File>) -> Module {
        let unloaded = file.filter(|file| self.build_id.is_empty() && self.fits(file));
        let build_id = unloaded.and_then(noted_build_id).unwrap_or_else(|| self.build_id.clone());
        Module { path: self.path.clone(), build_id }
    }
}

/// What the search for a module's file has found.
pub struct FoundFile {
    pub identity: Identity,
    /// The very build that is mapped, if it could be opened.
    pub file: Option<File>,
    /// The root of the process's file system, if it is not ours.
    pub root: Option<PathBuf>,
}

/// A module where a process has it mapped.
#[derive(Clone)]
pub struct MappedModule {
    pub identity: Identity,
    path: PathBuf,
    pid: u32,
    /// Some address at which its file is mapped.
    address: u64,
}

impl MappedModule {
    /// From the library's event.
    pub fn announced(pid: u32, event: ModuleEvent, payload: &[u8]) -> Option<Self> {
        let (stamp, rest) = payload.split_first_chunk()?;
        let (build_id, path) = rest.split_at_checked(event.build_id_length.into())?;
        let path = path.split(|&byte| byte == 0).next()?;
        let mut mapped = Self::new(pid, event.start, path, build_id.to_vec());
        mapped.identity.stamp = FileStamp::from_bytes(stamp);
        Some(mapped)
    }

    pub fn new(pid: u32, address: u64, path: &[u8], build_id: Vec<u8>) -> Self {
        let path = path.strip_suffix(DELETED.as_bytes()).unwrap_or(path);
        let identity =
            Identity { path: String::from_utf8_lossy(path).into(), build_id, stamp: None };
        Self { identity, path: OsStr::from_bytes(path).into(), pid, address }
    }

    pub fn has_build_id(&self) -> bool {
        !self.identity.build_id.is_empty()
    }

    /// The root of the process's file system, if it is not ours.
    pub fn root(&self) -> Option<PathBuf> {
        let root = procfs::path(self.pid, "root");
        (root.exists() && !is_same_file(&root, "/".as_ref())).then_some(root)
    }

    /// Opens the build that is mapped, though it may be deleted, replaced, or under another root.
    /// If nothing identified it so far, the file does from now on.
    pub fn open(&mut self) -> Option<File> {
        if self.identity.is_known() {
            let fits = |file: &File| self.identity.fits(file);
            return (self.at_path(&self.path).find(fits))
                .or_else(|| received::find(fits))
                .or_else(|| self.of_mapping(&self.mapping()?, fits))
                .or_else(|| open_plain(&procfs::path(self.pid, "exe")).filter(fits));
        }
        let mapping = self.mapping()?;
        // An inode's number is not given away while it is mapped, but other file systems have it too.
        let is_mapped =
            |file: &File| FileStamp::of(file).is_some_and(|it| it.inode == mapping.inode);
        let has_same_name = |file: &File| {
            let path = fs::read_link(descriptor_path(file)).unwrap_or_default();
            is_mapped(file) && path.ends_with(file_name(&mapping.name))
        };
        let file = (self.of_mapping(&mapping, is_mapped))
            .or_else(|| received::find(has_same_name))
            .or_else(|| open_plain(&procfs::path(self.pid, "exe")).filter(has_same_name))?;
        self.identity.stamp = FileStamp::of(&file);
        Some(file)
    }

    fn mapping(&self) -> Option<Mapping> {
        let mut files = mappings(self.pid).ok()?.into_iter().filter(|it| it.name.starts_with('/'));
        files.find(|it| it.range.contains(&self.address))
    }

    /// Through `map_files`, which takes a privilege, or else by the name that it has now.
    fn of_mapping(&self, mapping: &Mapping, fits: impl Fn(&File) -> bool) -> Option<File> {
        let link = format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end);
        let direct = open_plain(&procfs::path(self.pid, &link));
        direct.into_iter().chain(self.at_path(mapping.name.as_ref())).find(fits)
    }

    /// As the process sees the path, and then as we do.
    fn at_path(&self, path: &Path) -> impl Iterator<Item = File> {
        let paths = [procfs::in_root(self.pid, path), path.to_owned()];
        paths.into_iter().filter_map(|path| open_plain(&path))
    }
}
