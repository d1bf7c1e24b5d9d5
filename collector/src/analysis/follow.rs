//! Keeps a loaded trace up to date with its file, by adding what is new.

use std::fs::{self, File};

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::open::START_PATIENCE;
use crate::system::files::identity;
use crate::trace::{Reader, Trace, is_locked};

pub struct LiveTrace {
    path: PathBuf,
    file: File,
    reader: Reader<File>,
    pub trace: Trace,
    /// When the file had last changed as reading began.
    modified: SystemTime,
}

impl LiveTrace {
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("can't read {}", path.display()))
    }

    fn load(path: &Path) -> Result<Self> {
        let began = Instant::now();
        loop {
            let file = File::open(path)?;
            let (locked, modified) = (is_locked(&file), file.metadata()?.modified()?);
            let loaded = Reader::new(file.try_clone()?).and_then(|mut reader| {
                Ok((Trace::load(&mut reader, file.try_clone().ok())?, reader))
            });
            match loaded {
                Ok((mut trace, reader)) => {
                    trace.recording = locked && trace.end.is_none();
                    return Ok(Self { path: path.to_owned(), file, reader, trace, modified });
                }
                Err(_) if locked && began.elapsed() < START_PATIENCE => {
                    sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Whether [`Self::catch_up`] may find something new. It costs a few system calls.
    pub fn is_behind(&self) -> bool {
        let grown = self.file.metadata().is_ok_and(|file| file.len() > self.reader.offset());
        (self.trace.recording && (grown || !is_locked(&self.file))) || self.is_replaced()
    }

    /// Reads what was added, or starts anew on another trace that has taken this one's place.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.is_replaced() {
            *self = Self::open(&self.path)?;
        } else {
            let locked = is_locked(&self.file);
            self.modified = self.file.metadata()?.modified()?;
            self.trace.catch_up(&mut self.reader);
            self.trace.recording = locked && self.trace.end.is_none();
        }
        Ok(())
    }

    fn is_replaced(&self) -> bool {
        if self.trace.check_reads().is_err() {
            return true;
        }
        let (Ok(ours), Ok(named)) = (self.file.metadata(), fs::metadata(&self.path)) else {
            return false;
        };

        let rewritten = match self.trace.recording {
            true => named.len() < self.reader.offset(),
            false => named.modified().is_ok_and(|time| time != self.modified),
        };
        named.len() > 0 && (rewritten || identity(ours) != identity(named))
    }
}
