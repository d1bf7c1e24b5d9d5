//! Where a live stream goes: a file, or a FIFO whose reader may be late, slow or gone.
//!
//! A write waits for the reader, until the recording closes the stream or has ended some time ago.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};

use crate::system::content::Content;
use crate::system::destination::is_descriptor;

const RETRY_MS: u8 = 10;
/// Once recording has ended, how long the reader may pause, and how long it may take in all.
const FINAL_PAUSE: Duration = Duration::from_secs(2);
pub const FINAL_WAIT: Duration = Duration::from_secs(10);

/// What the recording and the writing thread tell each other.
#[derive(Default)]
pub struct Status {
    /// About how many bytes of records wait to be written.
    pub backlog: AtomicUsize,
    /// Why the stream was closed early.
    pub failure: OnceLock<String>,
    /// When recording ended.
    pub ended: OnceLock<Instant>,
}

pub struct StreamFile {
    path: PathBuf,
    /// `None` while a FIFO has no reader.
    file: Option<File>,
    /// The file was created only to check that it can be, and the stream has not begun.
    remove_on_drop: bool,
    status: Arc<Status>,
}

impl StreamFile {
    /// Leaves the content of an existing file alone.
    pub fn open(path: &Path, status: Arc<Status>) -> io::Result<Self> {
        if !is_descriptor(path) {
            Content::Stream.check_replaces(path)?;
        }
        let (path, remove_on_drop) =
            (std::path::absolute(path)?, !path.is_symlink() && !path.exists());
        Ok(Self { file: try_open(&path)?, path, remove_on_drop, status })
    }

    /// Empties an existing file.
    pub fn begin(&mut self) -> io::Result<()> {
        self.remove_on_drop = false;
        match &self.file {
            Some(file) if file.metadata()?.is_file() && !is_descriptor(&self.path) => {
                file.set_len(0)
            }
            _ => Ok(()),
        }
    }

    /// Waits a little for the reader, or fails if the stream is closed or the reader is overdue.
    fn wait(&self, since: Instant) -> io::Result<()> {
        let overdue = self.status.ended.get().is_some_and(|&ended| {
            since.max(ended).elapsed() > FINAL_PAUSE || ended.elapsed() > FINAL_WAIT
        });
        if overdue || self.status.failure.get().is_some() {
            let cause =
                if self.file.is_some() { "its reader fell behind" } else { "it has no reader" };
            return Err(io::Error::other(cause));
        }
        let watched = self.file.iter().map(|file| PollFd::new(file.as_fd(), PollFlags::POLLOUT));
        _ = poll(&mut watched.collect::<Vec<_>>(), RETRY_MS);
        Ok(())
    }
}

impl Write for StreamFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let since = Instant::now();
        loop {
            if self.file.is_none() {
                self.file = try_open(&self.path)?;
            }
            match self.file.as_mut().map(|file| file.write(bytes)) {
                Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => {
                    return Err(io::Error::other("its reader went away"));
                }
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => self.wait(since)?,
                None => self.wait(since)?,
                Some(written) => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for StreamFile {
    fn drop(&mut self) {
        if self.remove_on_drop {
            _ = std::fs::remove_file(&self.path);
        }
    }
}

/// `None` for a FIFO without a reader.
fn try_open(path: &Path) -> io::Result<Option<File>> {
    let is_fifo = path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo());
    let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
    match File::options().append(true).create(!is_fifo).custom_flags(flags).open(path) {
        Err(error) if is_fifo && error.raw_os_error() == Some(Errno::ENXIO as i32) => Ok(None),
        opened => opened.map(Some),
    }
}
