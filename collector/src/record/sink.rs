//! Where records go. One thread compresses and writes them and one looks up names, so that
//! neither a slow disk nor large debug info holds up the rings.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};

use super::TraceFile;
use crate::allocators::{AllocatorSearch, Program};
use crate::symbols::{self, ModuleFile, PerfMap, Symbolizer};
use crate::system::descriptors;
use crate::trace::compaction::{Limits, Store};
use crate::trace::{Follower, Location, LocationId, Notice, ProcessId, Record, Snapshot, Start};

/// With buckets of up to half a second, a reader is less than a second behind.
const FLUSH_DELAY: Duration = Duration::from_millis(300);
/// How often the writer looks whether a rewrite of the file is ready.
const REWRITE_POLL: Duration = Duration::from_millis(50);
/// How often the namer, when idle, lets go of modules that are no longer used.
const RELEASE_POLL: Duration = Duration::from_secs(1);
/// How many records may wait for the disk.
const BACKLOG: usize = 1024;

/// It gets the trace's present path, unless the file has been deleted.
type Notify = Box<dyn FnOnce(Option<PathBuf>) + Send>;

enum Writing {
    Record(Record),
    ExpectGraphs(Vec<ProcessId>),
    Flush(Notify),
    Delete(Vec<Snapshot>, Box<dyn FnOnce(Result<()>) + Send>),
}

/// The queue has no bound, as the rings must not wait. But only new code and programs add to it, and
/// `ModuleFiles` limits the files that it keeps open.
enum Naming {
    Flush(Notify),
    Locations(Vec<(LocationId, Location)>, Vec<Arc<ModuleFile>>),
    Process(ProcessId, Box<PerfMap>),
    ProcessEnd(ProcessId),
    Allocators(Program),
}

pub struct Sink {
    /// Absolute, for commands in other folders.
    pub(super) path: PathBuf,
    records: Sender<Writing>,
    writer: JoinHandle<io::Result<Option<String>>>,
    naming: Sender<Naming>,
    namer: JoinHandle<()>,
}

impl Sink {
    pub fn start(
        trace: &mut TraceFile,
        followers: Vec<Box<dyn Follower>>,
        start: Start,
        max_size: Option<u64>,
    ) -> Result<Self> {
        let store = (trace.begin().and_then(|file| Store::new(file, Limits::new(max_size))))
            .with_context(|| format!("can't write the trace to {:?}", trace.path))?;
        let (records, to_write) = bounded(BACKLOG);
        let (naming, to_name) = unbounded();
        let names = records.clone();
        let spawn = |name: &str| thread::Builder::new().name(name.into());
        let path = std::path::absolute(&trace.path)?;
        Ok(Self {
            path: path.clone(),
            writer: spawn("writer")
                .spawn(move || write(store, &path, followers, start, &to_write))
                .context("can't start a thread")?,
            namer: spawn("symbols")
                .spawn(move || name(&to_name, &names))
                .context("can't start a thread")?,
            records,
            naming,
        })
    }

    pub(super) fn write(&self, record: Record) {
        _ = self.records.send(Writing::Record(record));
    }

    /// See [`Follower::expect_graphs`].
    pub(super) fn expect_graphs(&self, processes: Vec<ProcessId>) {
        _ = self.records.send(Writing::ExpectGraphs(processes));
    }

    /// Calls `notify`, on another thread, once all records so far and their names are in the file.
    pub(super) fn once_readable(&self, notify: impl FnOnce(Option<PathBuf>) + Send + 'static) {
        _ = self.naming.send(Naming::Flush(Box::new(notify)));
    }

    /// Calls `answer`, on another thread, once the file is without these snapshots.
    pub(super) fn delete(
        &self,
        snapshots: Vec<Snapshot>,
        answer: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        _ = self.records.send(Writing::Delete(snapshots, Box::new(answer)));
    }

    /// Must come before the first location in the process's generated code.
    pub(super) fn add_perf_map(&self, process: ProcessId, map: PerfMap) {
        _ = self.naming.send(Naming::Process(process, Box::new(map)));
    }

    pub(super) fn end_perf_map(&self, process: ProcessId) {
        _ = self.naming.send(Naming::ProcessEnd(process));
    }

    pub(super) fn search_for_allocators(&self, program: Program) {
        _ = self.naming.send(Naming::Allocators(program));
    }

    /// `files` is as for [`Symbolizer::name`].
    pub(super) fn add_locations(
        &self,
        first: LocationId,
        locations: Vec<Location>,
        files: Vec<Arc<ModuleFile>>,
    ) {
        let numbered = (first.0..).map(LocationId).zip(locations.iter().copied());
        let code =
            numbered.filter(|(_, location)| !matches!(location, Location::Pseudo(_))).collect();
        if !locations.is_empty() {
            self.write(Record::Locations(locations));
        }
        _ = self.naming.send(Naming::Locations(code, files));
    }

    /// Writing has failed, so there is no point in recording on.
    pub(super) fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Waits for all names, and writes `last`. Returns what the followers warned of, if anything.
    pub(super) fn finish(self, last: Record) -> io::Result<Option<String>> {
        drop(self.naming);
        if self.namer.join().is_err() {
            let warning = "looking up names failed, so some frames have none".into();
            _ = self.records.send(Writing::Record(Record::Notice(Notice::Warning(warning))));
        }
        for record in descriptors::take_notices().into_iter().map(Record::Notice).chain([last]) {
            _ = self.records.send(Writing::Record(record));
        }
        drop(self.records);
        self.writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer failed")))
    }
}

fn write(
    mut writer: Store,
    path: &Path,
    mut followers: Vec<Box<dyn Follower>>,
    start: Start,
    records: &Receiver<Writing>,
) -> io::Result<Option<String>> {
    let mut all_warnings = Vec::new();
    let (mut next, mut flush_at) =
        (Ok(Writing::Record(Record::Start(start))), Some(Instant::now()));
    loop {
        match next {
            Ok(Writing::Flush(notify)) => {
                let place = writer.place(path);
                writer.once_readable(Box::new(move || notify(place)))?;
            }
            Ok(Writing::Delete(snapshots, answer)) => writer.delete(snapshots, answer)?,
            Ok(Writing::ExpectGraphs(processes)) => {
                followers.iter_mut().for_each(|follower| follower.expect_graphs(&processes));
            }
            Ok(Writing::Record(record)) => {
                followers.iter_mut().for_each(|follower| follower.push(&record));
                let warnings: Vec<_> = if matches!(record, Record::End(_)) && !followers.is_empty()
                {
                    writer.flush()?;
                    followers.drain(..).filter_map(Follower::finish).collect()
                } else {
                    followers.iter_mut().filter_map(|follower| follower.warning()).collect()
                };
                for warning in warnings {
                    writer.write(&Record::Notice(Notice::Warning(warning.clone())))?;
                    all_warnings.push(warning);
                }
                writer.write(&record)?;
                flush_at.get_or_insert_with(|| Instant::now() + FLUSH_DELAY);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if flush_at.take_if(|time| *time <= Instant::now()).is_some() {
            writer.flush()?;
        }
        if writer.is_busy() {
            flush_at.get_or_insert_with(|| Instant::now() + REWRITE_POLL);
        }
        next = match flush_at {
            Some(time) => records.recv_deadline(time),
            None => records.recv().map_err(|_| RecvTimeoutError::Disconnected),
        };
    }
    all_warnings.extend(match writer.place(path) {
        None => Some(format!("the trace {path:?} was deleted while it was being written")),
        Some(place) => (place != path).then(|| format!("the trace was moved to {place:?}")),
    });
    all_warnings.extend(writer.finish()?);
    Ok((!all_warnings.is_empty()).then(|| all_warnings.join("; ")))
}

fn name(jobs: &Receiver<Naming>, records: &Sender<Writing>) {
    let mut symbolizer = Symbolizer::after(&[]);
    let mut allocators = AllocatorSearch::default();
    let write = |record| _ = records.send(Writing::Record(record));
    loop {
        match jobs.recv_timeout(RELEASE_POLL) {
            Ok(Naming::Flush(notify)) => _ = records.send(Writing::Flush(notify)),
            Ok(Naming::Locations(locations, files)) => {
                files.iter().for_each(|file| allocators.in_module(file));
                write(Record::Names(symbolizer.name(&locations, files)));
            }
            Ok(Naming::Allocators(program)) => allocators.in_program(&program),
            Ok(Naming::Process(id, map)) => symbolizer.add_process(id, *map),
            Ok(Naming::ProcessEnd(id)) => {
                let names = symbolizer.end_process(id);
                if !(names.locations.is_empty() && names.strings.is_empty()) {
                    write(Record::Names(names));
                }
            }
            Err(RecvTimeoutError::Timeout) => symbolizer.release_unused(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
        allocators.notices.drain(..).map(Record::Notice).for_each(write);
        for warning in symbolizer.warnings.drain(..).chain(symbols::take_warnings()) {
            write(Record::Notice(Notice::Warning(warning)));
        }
    }
}
