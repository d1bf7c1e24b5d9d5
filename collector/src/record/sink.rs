//! Where records go. Three threads do the slow work, so that none of it holds up the rings.
//!
//! ```text
//! recorder -> "modules" --------------> "writer"   compresses, and writes the file
//!                       \-> "symbols" -^           reads debug information
//! ```
//!
//! "modules" opens each module's file before the program can delete it or end, so it can't queue
//! behind the other two. All jobs pass through it, which keeps them in order.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use itertools::Itertools;

use crate::allocators::{AllocatorSearch, Program};
use crate::process::modules::MappedModule;
use crate::symbols::{self, ModuleFile, ModuleFiles, PerfMap, Symbolizer};
use crate::system::descriptors;
use crate::system::panics::contain;
use crate::trace::compaction::CompactingWriter;
use crate::trace::{
    Follower, Location, LocationId, Module, Notice, ProcessId, Record, Snapshot, Start,
};

/// With buckets of up to half a second, a reader is less than a second behind.
const FLUSH_DELAY: Duration = Duration::from_millis(300);
/// How often the writer looks whether a rewrite of the file is ready.
const REWRITE_POLL: Duration = Duration::from_millis(50);
/// How often the namer, when idle, lets go of modules that are no longer used.
const RELEASE_POLL: Duration = Duration::from_secs(1);
/// How many jobs may wait for "modules", and how many for the disk.
const BACKLOG: usize = 1024;

/// It gets the trace's present path, unless the file has been deleted.
type Notify = Box<dyn FnOnce(Option<PathBuf>) + Send>;

pub(super) enum Writing {
    Record(Record),
    /// See [`Follower::expect_graphs`].
    ExpectGraphs(Vec<ProcessId>),
    Flush(Notify),
    /// See [`Sink::saw_every_call`].
    SawEveryCall(Sender<bool>),
    Delete(Vec<Snapshot>, Box<dyn FnOnce(Result<()>) + Send>),
}

/// The queue has no bound, as the rings must not wait. But only new code and programs add to it, and
/// `ModuleFiles` limits the files that it keeps open.
pub(super) enum Naming {
    /// For the writer, after the notices and names of all jobs before.
    Then(Writing),
    /// See [`Symbolizer::name`].
    Locations(Vec<(LocationId, Location)>, Vec<Arc<ModuleFile>>),
    /// Comes before the first location in the process's generated code.
    Process(ProcessId, Box<PerfMap>),
    ProcessEnd(ProcessId),
    Allocators(Program),
    /// Memory is short.
    FreeMemory,
}

/// An error if writing the trace failed. Otherwise, the warnings about it and its followers.
pub type Outcome = io::Result<Option<String>>;

/// The state of the thread "modules".
struct Stage {
    files: ModuleFiles,
    writing: Sender<Writing>,
    naming: Sender<Naming>,
}

type Job = Box<dyn FnOnce(&mut Stage) + Send>;

pub struct Sink {
    /// Absolute, for commands in other folders.
    pub path: PathBuf,
    jobs: Sender<Job>,
    /// It gives its queue to the writer back, for the last records.
    modules: JoinHandle<Sender<Writing>>,
    writer: JoinHandle<Outcome>,
    namer: JoinHandle<()>,
}

impl Sink {
    pub fn start(
        store: CompactingWriter,
        path: PathBuf,
        followers: Vec<Box<dyn Follower>>,
        start: Start,
    ) -> io::Result<Self> {
        let (jobs, to_do) = bounded::<Job>(BACKLOG);
        let ((writing, to_write), (naming, to_name)) = (bounded(BACKLOG), unbounded());
        let thread = |name: &str| thread::Builder::new().name(name.into());
        let (names, place) = (writing.clone(), path.clone());
        let modules = thread("modules").spawn(move || {
            let mut stage = Stage { files: ModuleFiles::default(), writing, naming };
            to_do.iter().for_each(|job| job(&mut stage));
            stage.writing
        })?;
        let writer =
            thread("writer").spawn(move || write(store, &place, followers, start, &to_write))?;
        let namer = thread("symbols").spawn(move || name(&to_name, &names))?;
        Ok(Self { path, jobs, modules, writer, namer })
    }

    fn send(&self, job: impl FnOnce(&mut Stage) + Send + 'static) {
        _ = self.jobs.send(Box::new(job));
    }

    pub(super) fn to_writer(&self, job: Writing) {
        self.send(|stage| _ = stage.writing.send(job));
    }

    pub(super) fn to_namer(&self, job: Naming) {
        self.send(|stage| _ = stage.naming.send(job));
    }

    /// Runs a short job that reads files, on the thread "modules".
    pub(super) fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.send(|_| _ = contain(job));
    }

    pub(super) fn write(&self, record: Record) {
        self.to_writer(Writing::Record(record));
    }

    pub(super) fn notify(&self, notice: Notice) {
        self.write(Record::Notice(notice));
    }

    /// Opens the file of a module that a process has mapped, and defines a new one in the trace.
    pub(super) fn open_module(&self, file: Arc<ModuleFile>, mapped: MappedModule, is_new: bool) {
        self.send(move |stage| {
            let has_turned_up = contain(|| stage.files.open(&file, mapped)).unwrap_or(false);
            if is_new {
                // Even after a panic, as later ids count on it.
                let bare = |_| Module { path: file.path.clone(), build_id: Vec::new() };
                let module = contain(|| file.describe()).unwrap_or_else(bare);
                _ = stage.writing.send(Writing::Record(Record::Module(module)));
            }
            if has_turned_up {
                _ = stage.naming.send(Naming::Locations(Vec::new(), vec![file]));
            }
        });
    }

    /// Calls `notify`, on another thread, once all records so far and their names are in the file.
    pub fn once_readable(&self, notify: impl FnOnce(Option<PathBuf>) + Send + 'static) {
        self.to_namer(Naming::Then(Writing::Flush(Box::new(notify))));
    }

    /// Answers, once the programs so far have been searched, whether no notice has told of calls of
    /// an allocator that get past the hooks, and no allocator has an interface that we don't know.
    pub(super) fn saw_every_call(&self) -> Receiver<bool> {
        let (answer, receiver) = bounded(1);
        self.to_namer(Naming::Then(Writing::SawEveryCall(answer)));
        receiver
    }

    /// Calls `answer`, on another thread, once the file is without these snapshots.
    pub fn delete(
        &self,
        snapshots: Vec<Snapshot>,
        answer: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        self.to_writer(Writing::Delete(snapshots, Box::new(answer)));
    }

    /// Writing has failed, so there is no point in recording on.
    pub(super) fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Waits for all names, and writes `last`.
    pub fn finish(self, last: Record) -> Outcome {
        // That ends "modules" once its queue is empty, and with it "symbols".
        drop(self.jobs);
        let writing =
            self.modules.join().map_err(|_| io::Error::other("opening modules failed"))?;
        let failure = "looking up names failed, so some frames have none";
        let failure = self.namer.join().err().map(|_| Notice::Warning(failure.into()));
        for record in failure.into_iter().chain(shortages()).map(Record::Notice).chain([last]) {
            _ = writing.send(Writing::Record(record));
        }
        drop(writing);
        self.writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer failed")))
    }
}

/// Gives the collector's free memory back to the kernel.
pub(super) fn trim_heap() {
    // SAFETY: the call has no preconditions.
    unsafe { nix::libc::malloc_trim(0) };
}

/// The new effects of a lack of file descriptors.
pub fn shortages() -> impl Iterator<Item = Notice> {
    let notice =
        |(text, is_loss)| if is_loss { Notice::Incomplete(text) } else { Notice::Warning(text) };
    descriptors::take_shortages().map(notice)
}

fn write(
    mut writer: CompactingWriter,
    path: &Path,
    mut followers: Vec<Box<dyn Follower>>,
    start: Start,
    records: &Receiver<Writing>,
) -> Outcome {
    let (mut all_warnings, mut saw_every_call) = (Vec::new(), true);
    let (mut next, mut flush_at) =
        (Ok(Writing::Record(Record::Start(start))), Some(Instant::now()));
    loop {
        match next {
            Ok(Writing::Flush(notify)) => {
                let place = writer.place(path);
                writer.once_readable(Box::new(move || notify(place)))?;
            }
            Ok(Writing::SawEveryCall(answer)) => _ = answer.send(saw_every_call),
            Ok(Writing::Delete(snapshots, answer)) => writer.delete(snapshots, answer)?,
            Ok(Writing::ExpectGraphs(processes)) => {
                followers.iter_mut().for_each(|follower| follower.expect_graphs(&processes));
            }
            Ok(Writing::Record(record)) => {
                saw_every_call &=
                    !matches!(&record, Record::Notice(it) if it.tells_of_unseen_calls());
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
            Ok(Naming::Then(Writing::SawEveryCall(answer))) if allocators.has_unknown_interface => {
                _ = answer.send(false);
            }
            Ok(Naming::Then(job)) => _ = records.send(job),
            Ok(Naming::Locations(locations, files)) => {
                // Module by module, so that a trace that is cut off lacks only the slow ones' names.
                let mut wanted = locations.into_iter().into_group_map_by(|(_, it)| match it {
                    Location::Code { module, .. } => Some(*module),
                    _ => None,
                });
                if let Some(generated) = wanted.remove(&None) {
                    write(Record::Names(symbolizer.name(&generated, Vec::new())));
                }
                for file in files {
                    allocators.in_module(&file);
                    let locations = wanted.remove(&Some(file.id)).unwrap_or_default();
                    write(Record::Names(symbolizer.name(&locations, vec![file])));
                }
            }
            Ok(Naming::Allocators(program)) => allocators.in_program(&program),
            Ok(Naming::FreeMemory) => {
                symbolizer.release_all();
                trim_heap();
            }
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
