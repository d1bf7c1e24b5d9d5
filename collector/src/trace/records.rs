//! The records of a trace. An id is defined before its first use; names may follow later.
//!
//! The order of variants and fields is the file format. Add variants at the end of an enum;
//! any other change needs a new format version.

use serde::{Deserialize, Serialize};

use super::columns::{self, Row};
use super::limit::LimitEvent;
use super::{
    Bucket, Chunk, Ending, Frame, GraphInfo, GraphPart, Highs, Location, Module, Names, Notice,
    Origin, OriginId, ProcessId, Resident, ThreadId, Time, TreeResident,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Start(Start),
    Process(Process),
    ThreadName(String),
    Module(Module),
    Locations(Vec<Location>),
    Frames(#[serde(with = "columns")] Vec<Frame>),
    Origins(#[serde(with = "columns")] Vec<Origin>),
    Names(Names),
    Bucket(Box<Bucket>),
    ProcessEnd(ProcessEnd),
    Notice(Notice),
    End(End),
    Snapshot(Snapshot),
    /// Defines the next type ids, from 1.
    Types(Vec<String>),
    GraphPart(GraphPart),
    /// Closes a graph, which consists of the parts since the last one.
    Graph(GraphInfo),
    /// The next so many ids of each kind stay undefined.
    Skip {
        processes: u32,
        origins: u32,
    },
    Rollup(Rollup),
    Earlier(Earlier),
    Resident(Box<Resident>),
    OwnPeaks(OwnPeaks),
    Inspection(Inspection),
    TreeResident(Box<TreeResident>),
    Limit(LimitEvent),
    Highs(Highs),
}

/// Follows [`Start`] in a trace of `inspect`. It has one graph, and one bucket with the same blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inspection {
    /// With its private memory that is not backed by a file, resident or swapped out.
    Live { anonymous_bytes: u64 },
    /// With the signal of which the process died.
    Core { signal: Option<i32> },
}

/// The most bytes that each origin and each thread name of a process had live, each at a time of its
/// own. It comes just before the end of the process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnPeaks {
    pub process: ProcessId,
    #[serde(with = "columns")]
    pub origins: Vec<OriginPeak>,
    pub threads: Vec<(ThreadId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OriginPeak {
    pub origin: OriginId,
    pub bytes: u64,
}

impl Row<2> for OriginPeak {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 2] {
        [self.origin.0.into(), self.bytes]
    }

    fn join([origin, bytes]: [u64; 2]) -> Self {
        Self { origin: OriginId(origin as u32), bytes }
    }
}

/// How much heap a process had in use at an attach. No other figure includes these bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Earlier {
    pub pid: u32,
    pub bytes: u64,
    /// Whether the allocator gave the figure. Otherwise it is the process's resident anonymous memory.
    pub measured: bool,
}

/// The first record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// The version of heaptrace that recorded.
    pub version: String,
    pub unix_millis: u64,
    /// The process that recording began with, whether or not it could be traced.
    pub pid: u32,
    pub command: Vec<String>,
    /// Recording began after the program did, so older blocks are unknown.
    pub attached: bool,
    pub sample_bytes: Option<u64>,
    pub max_depth: u32,
}

/// A process image. A forked child that never allocates gets no record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    pub command: Vec<String>,
    pub executable: String,
    pub start: Time,
    /// The image is a copy of its parent's, not the result of `exec`.
    pub forked: bool,
    /// 0, or how many short-lived images of one executable a rollup has summed into this one. It
    /// then has pid 0, and starts and ends at the start of the bucket that they lived in.
    pub merged: u64,
}

/// Follows the bucket that holds `time`. From then on the image's blocks are in no live total,
/// though no bucket lists them as deaths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessEnd {
    pub process: ProcessId,
    pub time: Time,
    pub ending: Ending,
    /// The blocks that were still live.
    #[serde(with = "columns")]
    pub live: Vec<Chunk>,
}

/// A named moment. No bucket straddles it, and it follows those that lie before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Random, so it is unique across traces too.
    pub id: String,
    /// Several may have the same one, which then stands for the latest.
    pub name: String,
    pub time: Time,
}

impl Snapshot {
    /// Whether the graph was taken for this snapshot.
    pub fn owns(&self, graph: &GraphInfo) -> bool {
        graph.snapshot == Some(self.time)
    }
}

/// The detail that rollups have removed so far. There is one at most, right after [`Start`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollup {
    /// No bucket after this time was merged.
    pub until: Time,
    /// The width of the widest merged bucket.
    pub widest: Time,
    pub dropped_graphs: u64,
    pub dropped_notices: u64,
    /// The `--max-size` of the recording.
    pub max_size: Option<u64>,
}

/// The last record of a finished recording. Only a witness adds to it, with [`Record::Limit`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub time: Time,
    /// How the process that recording began with ended.
    pub ending: Ending,
}
