//! Changing a trace: a new file is written beside it and renamed into its place.
//!
//! Whoever does so holds the trace's lock, so there is one such file at most, and it can have a
//! fixed name. What a killed writer leaves behind is removed by the next.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// The new file is removed unless it is committed.
pub struct Replacement {
    /// Locked, and open for reading and appending.
    pub file: File,
    path: TempPath,
}

impl Replacement {
    /// It gets the owner and mode of `old`.
    pub fn begin(old: &File) -> io::Result<Self> {
        let target = current_path(old)?;
        let mut name = OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".new".as_ref()]);
        let path = target.with_file_name(name);
        _ = fs::remove_file(&path);
        let file =
            File::options().read(true).append(true).create_new(true).mode(0o600).open(&path)?;
        let path = TempPath::try_from_path(path)?;
        file.lock()?;
        // Some file systems have no owners or modes.
        let status = old.metadata()?;
        _ = fchown(&file, Some(status.uid()), Some(status.gid()));
        _ = file.set_permissions(status.permissions());
        Ok(Self { file, path })
    }

    pub fn commit(self, old: &File) -> io::Result<File> {
        // Otherwise a power cut could lose both files.
        self.file.sync_data()?;
        self.path.persist(current_path(old)?)?;
        Ok(self.file)
    }
}

/// Whether `path` leads to this very file. A follower for which it stops doing so opens it again.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |status: fs::Metadata| (status.dev(), status.ino());
    file.metadata().is_ok_and(|ours| path.metadata().map(identity).ok() == Some(identity(ours)))
}

/// A path that opens the file anew, wherever it is.
pub fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where the file is now, past any symbolic link or move.
pub fn current_path(file: &File) -> io::Result<PathBuf> {
    Some(fs::read_link(descriptor_path(file))?)
        .filter(|path| is_at(file, path))
        .ok_or_else(|| io::Error::other("it has been deleted"))
}
