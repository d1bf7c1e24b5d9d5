//! Gives out the trace's ids. Processes that run the same code share modules, locations and frames.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use hashbrown::HashMap;

use super::Sink;
use crate::collect::symbols::{foreign_root, open_module};
use crate::trace::{
    Frame, Id, Location, LocationId, Module, ModuleId, Notice, Origin, OriginId, Process,
    ProcessId, Record, Snapshot, StackId, ThreadId, Time,
};

/// A service may number its short-lived threads all week. Past this many names a new one loses its
/// digits, and past twice as many all of it.
const THREAD_NAMES: usize = 1024;
/// Ids have 32 bits, and one pass may still need some.
const MAX_ORIGINS: usize = 4_000_000_000;

pub struct Catalog {
    pub sink: Sink,
    /// Snapshots that programs have taken, which follow the open bucket.
    pub after_bucket: Vec<Record>,
    /// The trace says that a program has paused the recording.
    pub has_paused: bool,
    processes: usize,
    origins: usize,
    snapshots: usize,
    threads: HashMap<String, ThreadId>,
    modules: HashMap<(Module, FileIdentity), ModuleId>,
    locations: HashMap<Location, LocationId>,
    frames: HashMap<Frame, StackId>,
    // Defined, but not yet written.
    new_locations: Vec<Location>,
    new_frames: Vec<Frame>,
    new_origins: Vec<Origin>,
}

/// Tells builds without a build id apart: the file's length and time.
type FileIdentity = Option<(u64, std::time::SystemTime)>;

impl Catalog {
    pub fn new(sink: Sink) -> Self {
        Self {
            sink,
            after_bucket: Vec::new(),
            has_paused: false,
            processes: 0,
            origins: 0,
            snapshots: 0,
            threads: HashMap::new(),
            modules: HashMap::new(),
            locations: HashMap::new(),
            frames: HashMap::new(),
            new_locations: Vec::new(),
            new_frames: Vec::new(),
            new_origins: Vec::new(),
        }
    }

    pub fn process(&mut self, process: Process) -> ProcessId {
        let id = ProcessId::from_index(self.processes);
        self.sink.add_process(id, process);
        self.processes += 1;
        id
    }

    pub fn thread(&mut self, mut name: String) -> ThreadId {
        let count = self.threads.len();
        if count >= THREAD_NAMES && !self.threads.contains_key(&name) {
            let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            let runs = runs.map(|run| if run[0].is_ascii_digit() { b"#" } else { run });
            name = String::from_utf8_lossy(&runs.collect::<Vec<_>>().concat()).into_owned();
            if count >= 2 * THREAD_NAMES && !self.threads.contains_key(&name) {
                name = "[other threads]".into();
            }
        }
        let next = ThreadId::from_index(count);
        *self.threads.entry(name).or_insert_with_key(|name| {
            if count == THREAD_NAMES {
                self.sink.write(Record::Notice(Notice::Warning(format!(
                    "threads had over {THREAD_NAMES} names, so later ones are counted together, with # for a number"
                ))));
            }
            self.sink.write(Record::ThreadName(name.clone()));
            next
        })
    }

    /// The module that process `pid` has mapped at `start`.
    pub fn module(&mut self, module: Module, path: &Path, pid: u32, start: u64) -> ModuleId {
        let open = || open_module(path, &module.build_id, pid, start);
        let early = module.build_id.is_empty().then(open);
        let identity = early.as_ref().and_then(|file| {
            let status = file.as_ref()?.metadata().ok()?;
            Some((status.len(), status.modified().ok()?))
        });
        let next = ModuleId::from_index(self.modules.len());
        *self.modules.entry((module.clone(), identity)).or_insert_with(|| {
            self.sink.add_module(
                next,
                module.clone(),
                early.unwrap_or_else(open),
                foreign_root(pid),
            );
            next
        })
    }

    pub fn location(&mut self, location: Location) -> LocationId {
        let next = LocationId::from_index(self.locations.len());
        *self.locations.entry(location).or_insert_with(|| {
            self.new_locations.push(location);
            next
        })
    }

    pub fn frame(&mut self, frame: Frame) -> StackId {
        let next = StackId::from_index(self.frames.len() + 1);
        *self.frames.entry(frame).or_insert_with(|| {
            self.new_frames.push(frame);
            next
        })
    }

    pub fn origin(&mut self, origin: Origin) -> OriginId {
        self.new_origins.push(origin);
        self.origins += 1;
        if self.origins == MAX_ORIGINS {
            let text =
                "recording stopped, as the trace has no ids left for the stacks of new processes";
            self.sink.write(Record::Notice(Notice::Incomplete(text.into())));
        }
        OriginId::from_index(self.origins - 1)
    }

    /// The trace can take no more.
    pub fn must_stop(&self) -> bool {
        self.origins >= MAX_ORIGINS || self.sink.has_failed()
    }

    pub fn snapshot(&mut self, name: Option<String>, time: Time) -> Snapshot {
        self.snapshots += 1;
        Snapshot {
            // The letter keeps it from reading as a time.
            id: format!("s{:012x}", RandomState::new().hash_one(time) >> 16),
            name: name.unwrap_or_else(|| format!("snapshot-{}", self.snapshots)),
            time,
        }
    }

    /// Writes `records`, after the definitions that they may use.
    pub fn write(&mut self, records: Vec<Record>) {
        if !self.new_locations.is_empty() {
            let first = LocationId::from_index(self.locations.len() - self.new_locations.len());
            self.sink.add_locations(first, std::mem::take(&mut self.new_locations));
        }
        if !self.new_frames.is_empty() {
            self.sink.write(Record::Frames(std::mem::take(&mut self.new_frames)));
        }
        if !self.new_origins.is_empty() {
            self.sink.write(Record::Origins(std::mem::take(&mut self.new_origins)));
        }
        records.into_iter().for_each(|record| self.sink.write(record));
    }
}
