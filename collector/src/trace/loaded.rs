//! A loaded trace. Every id in it is in range and its buckets are in order, whatever the file
//! held: loading stops at the first record that breaks this.
//!
//! Definitions and sums are in memory. The rows of buckets and the parts of graphs, which grow
//! with the length of the run, may have stayed in the file.

use std::fs::File;
use std::io::Read;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};

use super::backing::{Backing, Stored};
use super::file::Place;
use super::{
    Bucket, Buckets, Chunk, DebugInfo, Earlier, End, Frame, GraphPart, Id, LIFETIME_LIMITS,
    Location, LocationId, Module, ModuleId, Names, Notice, Numbering, Origin, OriginId, OwnPeaks,
    PackedGraph, Process, ProcessEnd, ProcessId, Reader, Record, Resident, Rollup, SIZE_CLASSES,
    Snapshot, StackId, Start, Stop, StringId, Symbol, Table, ThreadId, Time, TypeId,
};
use crate::system::files::file_name;

#[derive(Debug)]
pub struct Trace {
    pub start: Start,
    pub processes: Table<ProcessId, Process>,
    pub process_ends: Table<ProcessId, Option<ProcessEnd>>,
    pub threads: Table<ThreadId, String>,
    pub modules: Table<ModuleId, Module>,
    /// `None` until the module has been searched for names.
    pub debug_info: Table<ModuleId, Option<DebugInfo>>,
    pub locations: Table<LocationId, Location>,
    /// `None` until the location has been looked up. Pseudo-frames never are.
    pub symbols: Table<LocationId, Option<Vec<Symbol>>>,
    pub strings: Table<StringId, String>,
    /// The entry for [`StackId::ROOT`] means nothing.
    pub frames: Table<StackId, Frame>,
    pub origins: Table<OriginId, Origin>,
    pub buckets: Buckets,
    /// The entry for [`TypeId::UNKNOWN`] is empty.
    pub types: Table<TypeId, String>,
    /// In the order of their times within each process.
    pub graphs: Vec<PackedGraph>,
    /// The parts of a graph that is not closed yet.
    graph_parts: Vec<Stored<GraphPart>>,
    pub(super) backing: Backing,
    pub notices: Vec<Notice>,
    pub earlier: Vec<Earlier>,
    pub snapshots: Vec<Snapshot>,
    pub resident: Vec<Resident>,
    pub own_peaks: Vec<OwnPeaks>,
    /// `Some` if old detail has been coarsened or dropped.
    pub rollup: Option<Rollup>,
    /// From the file's process and origin ids to ours.
    pub(super) numbering: Numbering,
    /// `None` if the recording still runs or was cut off.
    pub end: Option<End>,
    /// Where and why loading stopped, if the file is damaged.
    pub damage: Option<String>,
    /// A collector was still writing the file when it was read.
    pub recording: bool,
}

impl Trace {
    pub fn new(start: Start) -> Self {
        Self {
            start,
            processes: Table::default(),
            process_ends: Table::default(),
            threads: Table::default(),
            modules: Table::default(),
            debug_info: Table::default(),
            locations: Table::default(),
            symbols: Table::default(),
            strings: Table::default(),
            frames: Table::from_iter([Frame::default()]),
            origins: Table::default(),
            buckets: Buckets::default(),
            types: Table::from_iter([String::new()]),
            graphs: Vec::new(),
            graph_parts: Vec::new(),
            backing: Backing::default(),
            notices: Vec::new(),
            earlier: Vec::new(),
            snapshots: Vec::new(),
            resident: Vec::new(),
            own_peaks: Vec::new(),
            rollup: None,
            numbering: Numbering::default(),
            end: None,
            damage: None,
            recording: false,
        }
    }

    /// Loads all that the file holds now. `file` has the bytes that `reader` reads; unless it is
    /// a plain file, the whole trace is kept in memory.
    pub fn load(reader: &mut Reader<impl Read>, file: Option<File>) -> Result<Self> {
        let mut trace = match reader.next_record() {
            Ok(Record::Start(start)) => Self::new(start),
            Ok(_) => bail!("it is damaged: its first record is missing"),
            Err(Stop::EndOfFile) => bail!("it is cut off before its first record"),
            Err(Stop::Damaged { cause, .. }) => bail!("it is damaged at its start: {cause}"),
        };
        trace.backing = Backing::new(file);
        trace.catch_up(reader);
        Ok(trace)
    }

    /// Adds what has been written since the last call.
    pub fn catch_up(&mut self, reader: &mut Reader<impl Read>) {
        while self.damage.is_none() {
            let added = reader.next_record().map(|it| self.add_from(it, Some(reader.place())));
            let (offset, cause) = match added {
                Ok(Ok(())) => continue,
                Err(Stop::EndOfFile) => return,
                Ok(Err(error)) => (reader.offset(), error.to_string()),
                Err(Stop::Damaged { offset, cause }) => (offset, cause),
            };
            self.damage = Some(format!("{cause} near byte {offset}"));
        }
    }

    /// Fails if some of what stayed in the file could not be read again, so that figures are wrong.
    pub fn check_reads(&self) -> Result<()> {
        self.backing.check()
    }

    /// Drops the buckets, and the graphs with them.
    pub fn clear_history(&mut self) {
        (self.buckets, self.graphs, self.graph_parts, self.backing) = Default::default();
    }

    /// The locations of a stack, innermost first.
    pub fn stack(&self, mut stack: StackId) -> impl Iterator<Item = LocationId> {
        std::iter::from_fn(move || {
            let frame = (stack != StackId::ROOT).then(|| self.frames[stack])?;
            stack = frame.parent;
            Some(frame.location)
        })
    }

    /// What a location is called if it has no name.
    pub fn label(&self, location: Location) -> String {
        match location {
            Location::Pseudo(pseudo) => pseudo.name().into(),
            Location::Generated { address, .. } => format!("[generated]+{address:#x}"),
            Location::Code { module, address, .. } => {
                let name = file_name(&self.modules[module].path);
                format!("{}+{address:#x}", &name[..name.floor_char_boundary(255)])
            }
        }
    }

    /// A value for each stack, made from its caller's and its own innermost location.
    pub fn fold_stacks<T: Copy>(
        &self,
        root: T,
        mut step: impl FnMut(T, LocationId) -> T,
    ) -> Table<StackId, T> {
        let mut values = Table::from_iter([root]);
        for frame in self.frames.iter().skip(1) {
            values.push(step(values[frame.parent], frame.location));
        }
        values
    }

    /// The stacks that are marked or lead to one that is, each after its caller's.
    pub fn with_callers(
        &self,
        mut marked: Table<StackId, bool>,
    ) -> impl Iterator<Item = (StackId, &Frame)> {
        for (id, frame) in self.frames.entries().rev() {
            marked[frame.parent] |= marked[id];
        }
        self.frames.entries().skip(1).filter(move |&(id, _)| marked[id])
    }

    /// The latest snapshot with this name, or the one with this id.
    pub fn snapshot(&self, name: &str) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|snapshot| snapshot.name == name || snapshot.id == name)
    }

    /// When the last process ended, or how far the trace goes if that is unknown.
    pub fn ending_time(&self) -> Time {
        let ends = self.process_ends.iter().map(|end| end.as_ref().map(|end| end.time));
        let last = ends.reduce(|a, b| Some(a?.max(b?))).flatten();
        last.filter(|_| self.end.is_some()).unwrap_or(self.last_time())
    }

    /// The present, on the trace's clock.
    pub fn now(&self) -> Time {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Time::from_millis(now.saturating_sub(self.start.unix_millis))
    }

    /// The last moment that the trace covers.
    pub fn last_time(&self) -> Time {
        let last_bucket = self.buckets.last().map_or(Time(0), |bucket| bucket.span.end);
        self.end.as_ref().map_or(last_bucket, |end| end.time.max(last_bucket))
    }

    /// Adds a record that is not from the trace's file, and keeps it in memory.
    pub fn add(&mut self, record: Record) -> Result<()> {
        self.add_from(record, None)
    }

    fn add_from(&mut self, mut record: Record, place: Option<Place>) -> Result<()> {
        self.numbering.apply(&mut record);
        match record {
            Record::Start(_) => bail!("the first record is repeated"),
            Record::Process(process) => {
                self.processes.push(process);
                self.process_ends.push(None);
            }
            Record::ThreadName(name) => _ = self.threads.push(name),
            Record::Module(module) => {
                self.modules.push(module);
                self.debug_info.push(None);
            }
            Record::Locations(locations) => {
                for location in locations {
                    defined(match location {
                        Location::Code { module, .. } => self.modules.has(module),
                        Location::Generated { process, .. } => self.processes.has(process),
                        Location::Pseudo(_) => true,
                    })?;
                    self.locations.push(location);
                    self.symbols.push(None);
                }
            }
            Record::Frames(frames) => {
                for frame in frames {
                    defined(self.frames.has(frame.parent) && self.locations.has(frame.location))?;
                    self.frames.push(frame);
                }
            }
            Record::Origins(origins) => {
                for origin in origins {
                    defined(self.processes.has(origin.process) && self.threads.has(origin.thread))?;
                    defined(self.frames.has(origin.stack) && origin.stack != StackId::ROOT)?;
                    self.origins.push(origin);
                }
            }
            Record::Names(names) => self.add_names(names)?,
            Record::Bucket(bucket) => {
                self.check_bucket(&bucket)?;
                self.buckets.push(bucket, self.origins.len(), &mut self.backing, place);
            }
            Record::ProcessEnd(end) => {
                defined(self.processes.has(end.process))?;
                self.check_chunks(&end.live)?;
                let process = end.process;
                self.process_ends[process] = Some(end);
            }
            Record::Types(names) => names.into_iter().for_each(|name| _ = self.types.push(name)),
            Record::GraphPart(part) => {
                let bytes = part.size();
                self.graph_parts.push(self.backing.store(part, bytes, place));
            }
            Record::Graph(info) => {
                // A graph can arrive after a rollup has merged its process with others.
                let is_own =
                    self.processes.get(info.process.index()).is_some_and(|it| it.merged == 0);
                if let (false, Some(rollup)) = (is_own, &mut self.rollup) {
                    rollup.dropped_graphs = rollup.dropped_graphs.saturating_add(1);
                    self.graph_parts.clear();
                    return Ok(());
                }
                defined(is_own)?;
                self.graphs
                    .push(PackedGraph { info, parts: std::mem::take(&mut self.graph_parts) });
            }
            Record::Earlier(earlier) => self.earlier.push(earlier),
            Record::Notice(notice) => self.notices.push(notice),
            Record::Snapshot(snapshot) => self.snapshots.push(snapshot),
            Record::Resident(resident) => {
                let mut sites = resident.pinned.iter().chain(&resident.untouched);
                defined(self.processes.has(resident.process))?;
                defined(sites.all(|&(origin, _)| self.origins.has(origin)))?;
                self.resident.push(*resident);
            }
            Record::OwnPeaks(peaks) => {
                defined(self.processes.has(peaks.process))?;
                defined(peaks.origins.iter().all(|it| self.origins.has(it.origin)))?;
                self.own_peaks.push(peaks);
            }
            Record::Skip { .. } => {}
            Record::Rollup(rollup) => self.rollup = Some(rollup),
            Record::End(end) => self.end = Some(end),
        }
        Ok(())
    }

    fn add_names(&mut self, names: Names) -> Result<()> {
        for string in names.strings {
            self.strings.push(string);
        }
        for (location, symbols) in names.locations {
            let mut strings = symbols.iter().flat_map(|symbol| {
                [symbol.function, symbol.mangled].into_iter().chain(symbol.file)
            });
            defined(self.locations.has(location) && strings.all(|id| self.strings.has(id)))?;
            self.symbols[location] = Some(symbols);
        }
        for (module, debug_info) in names.modules {
            defined(self.modules.has(module))?;
            self.debug_info[module] = Some(debug_info);
        }
        Ok(())
    }

    fn check_bucket(&self, bucket: &Bucket) -> Result<()> {
        let previous = self.buckets.last().map_or(Time(0), |bucket| bucket.span.end);
        let span = bucket.span;
        ensure!(previous <= span.start && span.start < span.end, "buckets are out of order");
        self.check_chunks(&bucket.deaths)?;
        for (tallies, classes) in
            [(&bucket.sizes, SIZE_CLASSES), (&bucket.lifetimes, LIFETIME_LIMITS.len())]
        {
            defined(tallies.iter().all(|tally| {
                self.origins.has(tally.origin) && usize::from(tally.class) < classes
            }))?;
        }
        let corrections = bucket.peaks.iter().flat_map(|peak| &peak.corrections);
        let mut origins = (bucket.births.iter().map(|births| births.origin))
            .chain(bucket.variances.iter().map(|variance| variance.origin))
            .chain(corrections.map(|share| share.origin));
        let mut processes = (bucket.resident.iter().chain(&bucket.lost).map(|&(id, _)| id))
            .chain(bucket.peaks.iter().filter_map(|peak| peak.process));
        defined(
            origins.all(|id| self.origins.has(id)) && processes.all(|id| self.processes.has(id)),
        )
    }

    fn check_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        ensure!(chunks.iter().all(|chunk| chunk.born.start < chunk.born.end), "a span is empty");
        defined(
            chunks
                .iter()
                .all(|chunk| self.origins.has(chunk.origin) && self.types.has(chunk.type_id)),
        )
    }
}

fn defined(known: bool) -> Result<()> {
    ensure!(known, "a record uses an undefined id");
    Ok(())
}
