//! Finds the files of a running process.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::collect::descriptors;
use crate::system::files::is_same_file;
use crate::system::maps::{Mapping, mappings};

/// Opens the very file that is mapped, though it may be deleted, replaced, or under another root.
pub fn open_module(path: &Path, build_id: &[u8], pid: u32, start: u64) -> Option<File> {
    let process = PathBuf::from(format!("/proc/{pid}"));
    let try_open = |path: PathBuf| {
        // The path is the program's word, and opening a FIFO or a device could block.
        let file = path.is_file().then(|| descriptors::opened(File::open(path)))??;
        (super::build_id(&file)? == build_id).then_some(file)
    };
    let from_mapping = || {
        let Mapping { range, name, .. } = mappings(pid)
            .ok()?
            .into_iter()
            .find(|it| it.range.start == start && it.name.starts_with('/'))?;
        try_open(process.join(format!("map_files/{start:x}-{:x}", range.end)))
            .or_else(|| try_open(name.into()))
    };
    try_open(process.join("root").join(path.strip_prefix("/").unwrap_or(path)))
        .or_else(|| try_open(path.to_owned()))
        .or_else(from_mapping)
        .or_else(|| try_open(process.join("exe")).filter(|_| !build_id.is_empty()))
}

/// The root of the process's file system, if it is not ours.
pub fn foreign_root(pid: u32) -> Option<PathBuf> {
    let root = PathBuf::from(format!("/proc/{pid}/root"));
    (root.exists() && !is_same_file(&root, "/".as_ref())).then_some(root)
}
