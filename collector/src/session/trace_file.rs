//! Claims the output file. Until recording really starts, what was there stays.
//! Then an earlier trace gets another name. A file that is no trace is never written.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::kept_traces::{KeptTraces, has_ended_well};
use crate::system::content::Content;
use crate::system::destination::is_descriptor;
use crate::system::files::{current_path, descriptor_path, file_name};
use crate::trace::{Replacement, lock_for_writing};

/// Holds the file's lock, by which readers and other collectors know that it is being written.
pub struct TraceFile {
    pub path: PathBuf,
    file: File,
    /// It is ours to remove if recording never starts.
    created: bool,
    /// Once recording has begun, what the user should know of the trace that was there.
    pub fate_of_earlier: Option<String>,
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
            options.write(true).create(true).mode(0o600).custom_flags(nix::libc::O_NONBLOCK);
            let file = options.open(path)?;
            nix::fcntl::fcntl(&file, nix::fcntl::F_SETFL(nix::fcntl::OFlag::empty()))?;
            Ok(file)
        };
        let Some(file) = lock_for_writing(path, open)? else { return Ok(None) };
        Content::Trace.check_kind(path)?;
        Ok(Some(Self { path: path.to_owned(), file, created, fate_of_earlier: None }))
    }

    /// Sets an earlier trace aside, and returns a file that is empty and private.
    pub fn begin(&mut self) -> io::Result<File> {
        self.created = false;
        let status = self.file.metadata()?;
        if !status.is_file() {
            return self.file.try_clone();
        }
        if status.len() > 0 {
            self.fate_of_earlier = Some(match self.keep_earlier() {
                Ok(kept) => format!("the earlier trace is now {}", kept.display()),
                Err(error) if has_ended_well(&self.path) => {
                    format!("the earlier trace is replaced, as it can't be kept beside it: {error}")
                }
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "it may be the trace of a crash, and can't be kept beside the new one \
                         ({error}); move or empty it"
                    )));
                }
            });
        }
        // Some file systems have no owners or modes.
        _ = std::os::unix::fs::fchown(&self.file, Some(nix::unistd::geteuid().as_raw()), None);
        _ = self.file.set_permissions(Permissions::from_mode(0o600));
        self.file.set_len(0)?;
        self.file.try_clone()
    }

    fn keep_earlier(&mut self) -> io::Result<PathBuf> {
        let place = current_path(&self.file)?;
        KeptTraces::beside(&place)?.add(|kept| {
            // A descriptor leads to this very file, and a file that is mounted can't be moved.
            let is_moved = !is_descriptor(&self.path) && self.swap(&place, kept).is_ok();
            if is_moved { Ok(()) } else { self.copy_to(kept) }
        })
    }

    /// Gives the old file the name `kept`, and its place to a new one. The place is locked all the
    /// while, so no other collector can take it.
    fn swap(&mut self, place: &Path, kept: &Path) -> io::Result<()> {
        let new = Replacement::begin(&self.file)?;
        let file = new.file.try_clone()?;
        fs::hard_link(place, kept)?;
        new.commit_as(place).inspect_err(|_| _ = fs::remove_file(kept))?;
        self.file = file;
        Ok(())
    }

    fn copy_to(&self, kept: &Path) -> io::Result<()> {
        let mut copy = Replacement::begin(&self.file)?;
        io::copy(&mut File::open(descriptor_path(&self.file))?, &mut copy.file)?;
        copy.commit_as(kept)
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
    let pid = pid.to_string();
    while let [first, after @ ..] = rest {
        let text;
        (text, rest) = match rest {
            [b'%', b'n', after @ ..] => (name.as_bytes(), after),
            [b'%', b'p', after @ ..] => (pid.as_bytes(), after),
            [b'%', b'%', after @ ..] => (&b"%"[..], after),
            _ => (std::slice::from_ref(first), after),
        };
        path.extend(text);
    }
    OsString::from_vec(path).into()
}
