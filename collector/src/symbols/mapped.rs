//! Finds the files of a running process.

use std::fs::File;
use std::path::{Path, PathBuf};

/// Opens the very file that is mapped, though it may be deleted, replaced, or under another root.
pub fn open_module(path: &Path, build_id: &[u8], pid: u32, start: u64) -> Option<File> {
    let process = PathBuf::from(format!("/proc/{pid}"));
    let try_open = |path: PathBuf| {
        // The path is the program's word, and opening a FIFO or a device could block.
        let file = path.is_file().then(|| File::open(path).ok())??;
        (super::build_id(&file)? == build_id).then_some(file)
    };
    let from_mapping = || {
        let maps = std::fs::read(process.join("maps")).ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let line = maps.lines().find(|line| line.starts_with(&format!("{start:08x}-")))?;
        let (range, mapped_path) = (line.split(' ').next()?, &line[line.find('/')?..]);
        try_open(process.join("map_files").join(range)).or_else(|| try_open(mapped_path.into()))
    };
    try_open(process.join("root").join(path.strip_prefix("/").unwrap_or(path)))
        .or_else(|| try_open(path.to_owned()))
        .or_else(from_mapping)
        .or_else(|| try_open(process.join("exe")).filter(|_| !build_id.is_empty()))
}

/// The root of the process's file system, if it is not ours.
pub fn foreign_root(pid: u32) -> Option<PathBuf> {
    use std::os::unix::fs::MetadataExt;
    let root = PathBuf::from(format!("/proc/{pid}/root"));
    let (theirs, ours) = (root.metadata().ok()?, Path::new("/").metadata().ok()?);
    ((theirs.dev(), theirs.ino()) != (ours.dev(), ours.ino())).then_some(root)
}
