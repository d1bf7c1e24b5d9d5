//! Gives out the trace's ids. Processes that run the same code share modules, locations and frames.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use hashbrown::HashMap;

use super::Sink;
use crate::symbols::{foreign_root, open_module};
use crate::trace::{
    Frame, Id, Location, LocationId, Module, ModuleId, Origin, OriginId, Process, ProcessId,
    Record, Snapshot, StackId, ThreadId, Time,
};

pub struct Catalog {
    pub sink: Sink,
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

    pub fn thread(&mut self, name: String) -> ThreadId {
        let next = ThreadId::from_index(self.threads.len());
        *self.threads.entry(name).or_insert_with_key(|name| {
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
        OriginId::from_index(self.origins - 1)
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
