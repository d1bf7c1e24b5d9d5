//! Changing a trace: a new file is written beside it and renamed into its place.
//!
//! The writer holds the trace's lock, so there is one new file at most, and it can have a fixed
//! name. If a writer is killed, the next one removes its file.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

use crate::system::files::current_path;

/// The new file is removed unless it is committed.
pub struct Replacement {
    /// Locked.
    pub file: File,
    path: TempPath,
}

impl Replacement {
    /// Creates the new file beside `old`, with the same owner and mode.
    pub fn begin(old: &File) -> io::Result<Self> {
        let target = current_path(old)?;
        let mut name = OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".new".as_ref()]);
        let path = target.with_file_name(name);
        _ = fs::remove_file(&path);
        let file =
            File::options().read(true).append(true).create_new(true).mode(0o600).open(&path)?;
        Self::like(old, file, TempPath::try_from_path(path)?)
    }

    /// The same for a copy that goes into `folder`, where the lock of `old` protects no name.
    pub fn begin_in(folder: &Path, old: &File) -> io::Result<Self> {
        let (file, path) = NamedTempFile::new_in(folder)?.into_parts();
        Self::like(old, file, path)
    }

    fn like(old: &File, file: File, path: TempPath) -> io::Result<Self> {
        file.lock()?;
        // Some file systems have no owners or modes.
        let status = old.metadata()?;
        _ = fchown(&file, Some(status.uid()), Some(status.gid()));
        _ = file.set_permissions(status.permissions());
        Ok(Self { file, path })
    }

    /// Puts it in the place of `old`, even if that has been moved.
    pub fn commit(self, old: &File) -> io::Result<()> {
        self.commit_as(&current_path(old)?)
    }

    pub fn commit_as(self, target: &Path) -> io::Result<()> {
        // Otherwise a power cut could lose both files.
        self.file.sync_data()?;
        Ok(self.path.persist(target)?)
    }
}
