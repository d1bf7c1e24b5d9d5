//! Paths and descriptors, and which file they lead to.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The device and inode, which are the same for all the names of one file.
pub fn identity(status: Metadata) -> (u64, u64) {
    (status.dev(), status.ino())
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| path.metadata().map(identity).ok());
    one.is_some() && one == other
}

/// Whether `path` leads to this very file.
pub fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|ours| path.metadata().map(identity).ok() == Some(identity(ours)))
}

/// Whether the file has not been deleted.
pub fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|it| it.nlink() > 0)
}

/// Whether another has an exclusive `flock` on the file, as whoever writes a trace does.
pub fn is_locked(file: &File) -> bool {
    let locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    _ = file.unlock();
    locked
}

/// A path that opens the file anew, wherever it is.
pub fn descriptor_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where the file is now, past any symbolic link or move.
pub fn current_path(file: &File) -> io::Result<PathBuf> {
    Some(fs::read_link(descriptor_path(file))?)
        .filter(|path| is_at(file, path))
        .ok_or_else(|| io::Error::other("it has been deleted"))
}

/// Lets us open as many files as the hard limit allows.
pub fn raise_descriptor_limit() {
    let limit = Resource::RLIMIT_NOFILE;
    _ = getrlimit(limit).and_then(|(_, hard)| setrlimit(limit, hard, hard));
}
