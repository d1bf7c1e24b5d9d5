//! Opens a trace, which may still be being written, and keeps it up to date with its file.
//!
//! A collector holds an exclusive `flock` on its file. While its program runs, the trace is read
//! as far as it goes. Once the program has ended, the rest is about to arrive and is waited for.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use crate::process::procfs::{is_running, is_stopped, lock_holder};
use crate::system::files::{identity, is_at, is_locked};
use crate::trace::{Reader, Time, Trace};

const POLL: Duration = Duration::from_millis(5);
/// How long a collector may write nothing before it is no longer waited for.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long a new collector may take over its first record.
const START_LIMIT: Duration = Duration::from_secs(2);

/// What opening a trace is busy with.
pub enum Opening {
    /// In bytes. The total is 0 for a pipe.
    Reading { done: u64, total: u64 },
    /// The collector takes a while over the end of the trace.
    Waiting,
}

type OnProgress = Arc<dyn Fn(Opening) + Send + Sync>;

pub fn open(path: &Path) -> Result<Trace> {
    open_with_progress(path, Arc::new(drop))
}

pub fn open_with_progress(path: &Path, on_progress: OnProgress) -> Result<Trace> {
    let began = Instant::now();
    loop {
        let mut live = LiveTrace::open(path, on_progress.clone())?;
        let (asked, mut grew) = (live.trace.now(), Instant::now());
        while live.trace.recording
            && is_finishing(&live.trace, &live.file, asked)
            && grew.elapsed() < SILENCE_LIMIT
        {
            sleep(POLL);
            let offset = live.reader.offset();
            live.read_on()?;
            if live.reader.offset() != offset {
                grew = Instant::now();
            }
            if began.elapsed() > Duration::from_secs(1) {
                on_progress(Opening::Waiting);
            }
        }
        // A collector that compacts the trace unlocks the old file, so the new one is opened.
        let LiveTrace { trace, file, .. } = live;
        if trace.recording || trace.end.is_some() || is_at(&file, path) || !path.is_file() {
            return Ok(trace);
        }
    }
}

pub struct LiveTrace {
    path: PathBuf,
    file: File,
    reader: Reader<Input>,
    pub trace: Trace,
    /// When the file had last changed as reading began.
    modified: SystemTime,
}

impl LiveTrace {
    pub fn open(path: &Path, on_progress: OnProgress) -> Result<Self> {
        Self::load(path, &on_progress).with_context(|| format!("can't read {}", path.display()))
    }

    fn load(path: &Path, on_progress: &OnProgress) -> Result<Self> {
        let began = Instant::now();
        loop {
            let file = File::open(path)?;
            // The lock is tested before each read, so nothing written before its release is missed.
            let (locked, status) = (is_locked(&file), file.metadata()?);
            let (modified, total) = (status.modified()?, status.len());
            let copy = if status.is_file() { None } else { tempfile::tempfile().ok() };
            let rereadable = status.is_file().then_some(&file).or(copy.as_ref());
            let rereadable = rereadable.map(File::try_clone).transpose()?;
            let on_progress = on_progress.clone();
            let input = Input { file: file.try_clone()?, copy, done: 0, total, on_progress };
            match Reader::new(input).and_then(|mut it| Ok((Trace::load(&mut it, rereadable)?, it)))
            {
                Ok((mut trace, reader)) => {
                    trace.recording = locked && trace.end.is_none();
                    return Ok(Self { path: path.to_owned(), file, reader, trace, modified });
                }
                Err(_) if locked && began.elapsed() < START_LIMIT => sleep(POLL),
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
            return Self::open(&self.path, Arc::new(drop)).map(|new| *self = new);
        }
        self.read_on()
    }

    fn read_on(&mut self) -> Result<()> {
        let locked = is_locked(&self.file);
        self.modified = self.file.metadata()?.modified()?;
        self.trace.catch_up(&mut self.reader);
        self.trace.recording = locked && self.trace.end.is_none();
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

struct Input {
    file: File,
    /// A temporary file with what was read from a pipe, from which it can be read again.
    copy: Option<File>,
    done: u64,
    total: u64,
    on_progress: OnProgress,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        // Only a large trace needs the copy, and its reader then finds it short.
        self.copy.take_if(|copy| copy.write_all(&buffer[..length]).is_err());
        self.done += length as u64;
        (self.on_progress)(Opening::Reading { done: self.done, total: self.total });
        Ok(length)
    }
}

/// Whether the program is gone and the collector is at work on the rest of the trace.
fn is_finishing(trace: &Trace, file: &File, asked: Time) -> bool {
    let mut unended = (trace.processes.entries())
        .filter(|&(id, _)| trace.process_ends[id].is_none())
        .map(|(_, process)| process.pid)
        .chain(trace.processes.is_empty().then_some(trace.start.pid));
    // Pids mean nothing outside their namespace, but fresh events prove that the program lives.
    let fresh = trace.buckets.last().is_some_and(|bucket| {
        bucket.allocations > 0 && bucket.span.start.millis() > asked.millis() + 1000
    });
    trace.damage.is_none()
        && !fresh
        && !unended.any(is_running)
        && !lock_holder(file).is_some_and(is_stopped)
}
