//! Opens a trace, which may still be being written.
//!
//! A collector holds an exclusive `flock` on its file. While its program runs, the trace is read
//! as far as it goes. Once the program has ended, the rest is about to arrive and is waited for.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::process::procfs::lock_holder;
use crate::process::procfs::{is_running, is_stopped};
use crate::system::files::is_at;
use crate::trace::{Reader, Time, Trace, is_locked};

const POLL: Duration = Duration::from_millis(5);
/// How long a collector may write nothing before it is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a new collector may take over its first record.
pub(super) const START_PATIENCE: Duration = Duration::from_secs(2);
/// A file of this size takes long enough to deserve a progress bar.
const LARGE_FILE: u64 = 16 << 20;

pub fn open(path: &Path) -> Result<Trace> {
    load(path).with_context(|| format!("can't read {}", path.display()))
}

fn load(path: &Path) -> Result<Trace> {
    let began = Instant::now();
    loop {
        let file = File::open(path)?;
        // The lock is tested before each read, so nothing written before its release is missed.
        let locked = is_locked(&file);
        let progress = progress_bar(file.metadata()?.len());
        let (input, copy) = rereadable(&file)?;
        let loaded = Reader::new(progress.wrap_read(input))
            .and_then(|mut reader| Ok((Trace::load(&mut reader, copy)?, reader)));
        let (mut trace, mut reader) = match loaded {
            Ok(loaded) => loaded,
            Err(_) if locked && began.elapsed() < START_PATIENCE => {
                sleep(POLL);
                continue;
            }
            Err(error) => return Err(error),
        };
        progress.finish_and_clear();
        trace.recording = locked && trace.end.is_none();

        let asked = trace.now();
        let (mut offset, mut grew) = (reader.offset(), Instant::now());
        let mut waiting = None;
        while trace.recording && is_finishing(&trace, &file, asked) && grew.elapsed() < PATIENCE {
            sleep(POLL);
            let locked = is_locked(&file);
            trace.catch_up(&mut reader);
            trace.recording = locked && trace.end.is_none();
            if reader.offset() != offset {
                (offset, grew) = (reader.offset(), Instant::now());
            }
            if began.elapsed() > Duration::from_secs(1) {
                waiting.get_or_insert_with(spinner).tick();
            }
        }
        // A collector lets go of a file that it has replaced with a shorter one.
        if trace.recording || trace.end.is_some() || is_at(&file, path) || !path.is_file() {
            return Ok(trace);
        }
    }
}

/// The bytes of `file`, and a file from which those that were read can be read again.
fn rereadable(file: &File) -> io::Result<(Tee<'_>, Option<File>)> {
    if file.metadata()?.is_file() {
        return Ok((Tee { input: file, copy: None }, Some(file.try_clone()?)));
    }
    let copy = tempfile::tempfile().ok();
    Ok((Tee { input: file, copy: copy.as_ref().map(File::try_clone).transpose()? }, copy))
}

/// Copies what is read from a pipe.
struct Tee<'f> {
    input: &'f File,
    copy: Option<File>,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        // Only a large trace needs the copy, and its reader then finds it short.
        self.copy.take_if(|copy| copy.write_all(&buffer[..length]).is_err());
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

fn progress_bar(length: u64) -> ProgressBar {
    if length < LARGE_FILE {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

fn spinner() -> ProgressBar {
    ProgressBar::new_spinner()
        .with_message("waiting for the collector to finish the trace")
        .with_finish(ProgressFinish::AndClear)
}
