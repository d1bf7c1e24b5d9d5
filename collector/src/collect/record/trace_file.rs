//! Claims the output file. Until recording really starts, what was there stays.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::system::files::file_name;
use crate::trace::lock_for_writing;

/// Holds the file's lock, by which readers and other collectors know that it is being written.
pub struct TraceFile {
    pub path: PathBuf,
    file: File,
    /// It is ours to remove if recording never starts.
    created: bool,
}

impl TraceFile {
    /// If a live collector holds the file, the name takes the pid as a suffix.
    pub fn claim(pattern: &Path, program: &str, pid: u32) -> Result<Self> {
        let wanted = expand(pattern, program, pid);
        let mut suffixed = wanted.clone().into_os_string();
        suffixed.push(format!(".{pid}"));
        for path in [&wanted, Path::new(&suffixed)] {
            if let Some(claimed) = Self::try_claim(path)
                .with_context(|| format!("can't write the trace to {path:?}"))?
            {
                return Ok(claimed);
            }
        }
        bail!("can't write the trace to {wanted:?}: another collector is writing it")
    }

    fn try_claim(path: &Path) -> io::Result<Option<Self>> {
        let created = !path.exists();
        let open = || {
            // Without O_NONBLOCK, a FIFO that nobody reads would hang us.
            let mut options = OpenOptions::new();
            options.write(true).create(true).mode(0o600).custom_flags(libc::O_NONBLOCK);
            let file = options.open(path)?;
            nix::fcntl::fcntl(&file, nix::fcntl::F_SETFL(nix::fcntl::OFlag::empty()))?;
            Ok(file)
        };
        Ok(lock_for_writing(path, open)?.map(|file| Self { path: path.to_owned(), file, created }))
    }

    /// Empties the file and makes it private.
    pub fn begin(&mut self) -> io::Result<File> {
        self.created = false;
        if self.file.metadata()?.is_file() {
            // Some file systems have no owners or modes.
            _ = std::os::unix::fs::fchown(&self.file, Some(nix::unistd::geteuid().as_raw()), None);
            _ = self.file.set_permissions(Permissions::from_mode(0o600));
            self.file.set_len(0)?;
        }
        self.file.try_clone()
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        if self.created {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn expand(pattern: &Path, program: &str, pid: u32) -> PathBuf {
    // The name is the program's to choose, so it is kept harmless in a path and on a terminal.
    let name = file_name(program).chars().take(48);
    let name: String =
        name.map(|it| if it.is_alphanumeric() || "+-._".contains(it) { it } else { '_' }).collect();
    let (mut rest, mut path) = (pattern.as_os_str().as_encoded_bytes(), Vec::new());
    while let [first, after @ ..] = rest {
        match rest {
            [b'%', b'n', ..] => path.extend(name.bytes()),
            [b'%', b'p', ..] => path.extend(pid.to_string().bytes()),
            [b'%', b'%', ..] => path.push(b'%'),
            _ => {
                path.push(*first);
                rest = after;
                continue;
            }
        }
        rest = &rest[2..];
    }
    OsString::from_vec(path).into()
}
