//! A loaded trace. Every id in it is in range and its buckets are in order, whatever the file
//! held: loading stops at the first record that breaks this.
//!
//! Definitions and sums are in memory. The rows of buckets and the parts of graphs, which grow
//! with the length of the run, may have stayed in the file.

use std::borrow::Cow;
use std::time::SystemTime;

use anyhow::Result;

use super::backing::{Backing, Stored};
use super::limit::LimitHistory;
use super::{
    Bucket, BucketEntry, Buckets, DebugInfo, Earlier, End, Ending, Frame, Graph, GraphPart, Highs,
    Inspection, Location, LocationId, Module, ModuleId, Node, Notice, Numbering, Origin, OriginId,
    OwnPeaks, PackedGraph, Process, ProcessEnd, ProcessId, Record, Resident, Rollup, Snapshot,
    StackId, Start, StringId, Symbol, Table, ThreadId, Time, TreeResident, TypeId,
};
use crate::system::files::file_name;

#[derive(Debug, Default)]
pub struct Trace {
    pub start: Start,
    /// `Some` if nothing was recorded, and the blocks are those of one heap graph.
    pub inspection: Option<Inspection>,
    pub processes: Table<ProcessId, Process>,
    pub process_ends: Table<ProcessId, Option<ProcessEnd>>,
    pub threads: Table<ThreadId, String>,
    pub modules: Table<ModuleId, Module>,
    /// `None` until the module has been searched for names.
    pub debug_info: Table<ModuleId, Option<DebugInfo>>,
    pub locations: Table<LocationId, Location>,
    /// `None` until the location has been looked up. Of pseudo-frames, only groups have names.
    pub symbols: Table<LocationId, Option<Vec<Symbol>>>,
    pub strings: Table<StringId, String>,
    /// The entry for [`StackId::ROOT`] means nothing.
    pub frames: Table<StackId, Frame>,
    pub origins: Table<OriginId, Origin>,
    pub buckets: Buckets,
    /// In the order of their buckets.
    pub highs: Vec<Highs>,
    /// The entry for [`TypeId::UNKNOWN`] is empty.
    pub types: Table<TypeId, String>,
    /// In the order of their times within each process.
    pub graphs: Vec<PackedGraph>,
    /// The parts of a graph that is not closed yet.
    pub(super) graph_parts: Vec<Stored<GraphPart>>,
    pub(super) backing: Backing,
    pub notices: Vec<Notice>,
    pub earlier: Vec<Earlier>,
    pub snapshots: Vec<Snapshot>,
    pub resident: Vec<Resident>,
    pub tree_resident: Vec<TreeResident>,
    pub own_peaks: Vec<OwnPeaks>,
    pub limit: LimitHistory,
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
        let (frames, types) = (vec![Frame::default()].into(), vec![String::new()].into());
        Self { start, frames, types, ..Self::default() }
    }

    /// Fails if a bucket or graph that stayed in the file could not be read again. Any figure that
    /// was made from the trace may then be wrong.
    pub fn check_reads(&self) -> Result<()> {
        self.backing.check()
    }

    /// About how many items a pass over the whole trace visits.
    pub fn rows(&self) -> usize {
        self.frames.len() + self.origins.len() + self.buckets.len() + self.buckets.rows
    }

    /// Drops the buckets, and the graphs with them.
    pub fn clear_history(&mut self) {
        self.highs.clear();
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

    /// How the first process has ended, even if that was after the collector's end.
    pub fn ending(&self) -> Option<Ending> {
        self.limit.late_end.map(|(_, ending)| ending).or(self.end.as_ref().map(|end| end.ending))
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

    /// The births, deaths, sizes and lifetimes of the buckets with these rising indexes, each with
    /// its index. The other lists are left out.
    ///
    /// This may read the file again. If that fails, the iterator ends early, so call
    /// [`Self::check_reads`] before showing a sum that was made from it.
    pub fn read_buckets(
        &self,
        indexes: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, Cow<'_, Bucket>)> {
        let mut reader = self.backing.rereader();
        let from_record = |record| {
            let Record::Bucket(bucket) = record else { return None };
            let Bucket { span, births, deaths, sizes, lifetimes, .. } = *bucket;
            let mut bucket = Bucket { span, births, deaths, sizes, lifetimes, ..Bucket::default() };
            if self.numbering.has_gaps() {
                bucket.renumber(|_| (), |id| *id = self.numbering.origins.in_memory(*id));
            }
            Some(Box::new(bucket))
        };
        indexes.into_iter().map_while(move |index| {
            let bucket = match reader.get(&self.buckets[index].rows, from_record).ok()? {
                Cow::Borrowed(bucket) => Cow::Borrowed(&**bucket),
                Cow::Owned(bucket) => Cow::Owned(*bucket),
            };
            Some((index, bucket))
        })
    }

    /// The indexes of the buckets that pass `test`.
    pub fn buckets_where(
        &self,
        test: impl Fn(&BucketEntry) -> bool,
    ) -> impl Iterator<Item = usize> {
        (0..self.buckets.len()).filter(move |&index| test(&self.buckets[index]))
    }
}

impl PackedGraph {
    pub fn unpack(&self, trace: &Trace) -> Result<Graph> {
        self.unpack_with(trace, &|origin| trace.origins.has(origin))
    }

    /// For a reader that keeps the origins outside `trace`.
    pub fn unpack_with(
        &self,
        trace: &Trace,
        is_defined: &impl Fn(OriginId) -> bool,
    ) -> Result<Graph> {
        self.unpack_from(&trace.backing, |node| {
            let origin = trace.numbering.origins.in_memory(node.origin);
            (is_defined(origin) && trace.types.has(node.type_id)).then_some(Node { origin, ..node })
        })
    }
}
