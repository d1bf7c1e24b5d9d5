//! Gives out the trace's ids. Processes that run the same code share modules, locations and frames.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};

use hashbrown::HashMap;

use super::sink::{Naming, Sink};
use crate::process::modules::{Identity, MappedModule};
use crate::symbols::{ModuleFile, PerfMap};
use crate::trace::secrets::mask_text;
use crate::trace::{
    Frame, Id, Location, LocationId, ModuleId, Notice, Origin, OriginId, Process, ProcessId,
    Pseudo, Record, Snapshot, StackId, ThreadId, Time,
};

/// A service may number its short-lived threads all week. Past this many names a new one loses its
/// digits, and past twice as many all of it.
const THREAD_NAMES: usize = 1024;
/// Ids have 32 bits, and one pass may still need some.
const MAX_ORIGINS: usize = 4_000_000_000;

pub struct Interner {
    pub sink: Sink,
    /// Snapshots that programs have taken, which follow the open bucket.
    pub after_bucket: Vec<Record>,
    /// The trace says that a program has paused the recording.
    pub has_paused: bool,
    processes: usize,
    origins: usize,
    /// How many have been taken.
    pub snapshots: usize,
    threads: HashMap<String, ThreadId>,
    modules: usize,
    known_modules: HashMap<Identity, (ModuleId, Weak<ModuleFile>)>,
    /// The perf maps of the running processes that have shown no generated code yet.
    perf_maps: HashMap<ProcessId, PerfMap>,
    locations: HashMap<Location, LocationId>,
    frames: HashMap<Frame, StackId>,
    /// In the order of their ids, and how many of them are written.
    location_list: (Vec<Location>, usize),
    frame_list: (Vec<Frame>, usize),
    // Defined, but not yet written.
    new_files: BTreeMap<ModuleId, Arc<ModuleFile>>,
    new_origins: Vec<Origin>,
}

impl Interner {
    pub fn new(sink: Sink) -> Self {
        Self {
            sink,
            after_bucket: Vec::new(),
            has_paused: false,
            processes: 0,
            origins: 0,
            snapshots: 0,
            threads: HashMap::new(),
            modules: 0,
            known_modules: HashMap::new(),
            perf_maps: HashMap::new(),
            locations: HashMap::new(),
            frames: HashMap::new(),
            location_list: Default::default(),
            frame_list: Default::default(),
            new_files: BTreeMap::new(),
            new_origins: Vec::new(),
        }
    }

    pub fn process(&mut self, process: Process) -> ProcessId {
        let id = ProcessId::from_index(self.processes);
        let forked_from = process.forked.then_some(process.parent_pid);
        self.perf_maps.insert(id, PerfMap::new(process.pid, forked_from));
        self.sink.write(Record::Process(process));
        self.processes += 1;
        id
    }

    pub fn thread(&mut self, name: String) -> ThreadId {
        // A program that sets its title may set the start of it as its name.
        let mut name = if self.threads.contains_key(&name) { name } else { mask_text(&name) };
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
                let rest = "so later ones are counted together, with # for a number";
                let text = format!("threads had over {THREAD_NAMES} names, {rest}");
                self.sink.notify(Notice::Warning(text));
            }
            self.sink.write(Record::ThreadName(name.clone()));
            next
        })
    }

    /// The caller keeps the result for as long as its process has the module mapped.
    pub fn module(&mut self, mapped: MappedModule) -> Arc<ModuleFile> {
        let known = self.known_modules.get(&mapped.identity);
        let id = known.map_or(ModuleId::from_index(self.modules), |&(id, _)| id);
        let (is_new, file) = (known.is_none(), known.and_then(|(_, file)| file.upgrade()));
        let file = file.unwrap_or_else(|| ModuleFile::new(id, &mapped));
        self.modules += usize::from(is_new);
        // With neither a build id nor a stamp, only its file could tell that it was seen before,
        // and this thread opens no file. So it gets a new id each time, which costs only space.
        if mapped.identity.is_known() {
            self.known_modules.insert(mapped.identity.clone(), (id, Arc::downgrade(&file)));
        }
        self.sink.open_module(file.clone(), mapped, is_new);
        file
    }

    pub fn code_location(
        &mut self,
        file: &Arc<ModuleFile>,
        address: u64,
        guessed: bool,
    ) -> LocationId {
        let known = self.locations.len();
        let id = self.location(Location::Code { module: file.id, address, guessed });
        if self.locations.len() > known {
            self.new_files.entry(file.id).or_insert_with(|| Arc::clone(file));
        }
        id
    }

    pub fn generated_location(&mut self, process: ProcessId, address: u64) -> LocationId {
        if let Some(map) = self.perf_maps.remove(&process) {
            self.sink.to_namer(Naming::Process(process, Box::new(map)));
        }
        self.location(Location::Generated { process, address })
    }

    /// A stack of this one pseudo-frame.
    pub fn pseudo_stack(&mut self, pseudo: Pseudo) -> StackId {
        let location = self.pseudo_location(pseudo);
        self.frame(Frame { parent: StackId::ROOT, location })
    }

    pub fn pseudo_location(&mut self, pseudo: Pseudo) -> LocationId {
        self.location(Location::Pseudo(pseudo))
    }

    fn location(&mut self, location: Location) -> LocationId {
        let next = LocationId::from_index(self.locations.len());
        *self.locations.entry(location).or_insert_with(|| {
            self.location_list.0.push(location);
            next
        })
    }

    pub fn frame(&mut self, frame: Frame) -> StackId {
        let next = StackId::from_index(self.frames.len() + 1);
        *self.frames.entry(frame).or_insert_with(|| {
            self.frame_list.0.push(frame);
            next
        })
    }

    /// The locations of a stack, innermost first.
    pub fn stack(&self, stack: StackId) -> impl Iterator<Item = Location> {
        let frame = |id: StackId| self.frame_list.0.get(id.index().checked_sub(1)?);
        std::iter::successors(frame(stack), move |it| frame(it.parent))
            .map(|it| self.location_list.0[it.location.index()])
    }

    pub fn origin(&mut self, origin: Origin) -> OriginId {
        self.new_origins.push(origin);
        self.origins += 1;
        if self.origins == MAX_ORIGINS {
            let text =
                "recording stopped, as the trace has no ids left for the stacks of new processes";
            self.sink.notify(Notice::Incomplete(text.into()));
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
        if let Some(locations) = take_unwritten(&mut self.location_list) {
            let first = LocationId::from_index(self.locations.len() - locations.len());
            let numbered = (first.0..).map(LocationId).zip(locations.iter().copied());
            let code = numbered.filter(|(_, it)| !matches!(it, Location::Pseudo(_))).collect();
            let files = std::mem::take(&mut self.new_files).into_values().collect();
            self.sink.write(Record::Locations(locations));
            self.sink.to_namer(Naming::Locations(code, files));
        }
        if let Some(frames) = take_unwritten(&mut self.frame_list) {
            self.sink.write(Record::Frames(frames));
        }
        if !self.new_origins.is_empty() {
            self.sink.write(Record::Origins(std::mem::take(&mut self.new_origins)));
        }
        for record in records {
            if let Record::ProcessEnd(end) = &record
                && self.perf_maps.remove(&end.process).is_none()
            {
                self.sink.to_namer(Naming::ProcessEnd(end.process));
            }
            self.sink.write(record);
        }
    }
}

fn take_unwritten<T: Copy>((list, written): &mut (Vec<T>, usize)) -> Option<Vec<T>> {
    let first = std::mem::replace(written, list.len());
    (first < list.len()).then(|| list[first..].to_vec())
}
