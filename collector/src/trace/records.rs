//! The records of a trace. An id is defined before its first use; names may follow later.
//!
//! The order of variants and fields is the file format. Add variants at the end of an enum;
//! any other change needs a new format version.

use serde::{Deserialize, Serialize};

use super::{
    Amount, GraphInfo, GraphPart, LocationId, ModuleId, Notice, OriginId, ProcessId, Resident,
    Span, StackId, StringId, ThreadId, Time, TypeId, columns,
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

/// How much of its heap a process had in use at an attach. It is in no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Earlier {
    pub pid: u32,
    pub bytes: u64,
    /// By the allocator. Otherwise it is the process's resident anonymous memory.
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// An executable or shared library. Processes that map the same file share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
}

/// A place in the code. An address lies inside the call instruction, so it is looked up as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Location {
    /// `address` is as the ELF file has it. With `guessed`, the code has no unwind table, and its
    /// caller, if any, was found through the frame pointer.
    Code { module: ModuleId, address: u64, guessed: bool },
    /// Code outside any module. Its caller, if any, was found through the frame pointer.
    Generated { process: ProcessId, address: u64 },
    /// Lies outside all other kinds of frame in its stack.
    Pseudo(Pseudo),
}

impl Location {
    /// 0 for a pseudo-frame.
    pub fn address(self) -> u64 {
        match self {
            Self::Code { address, .. } | Self::Generated { address, .. } => address,
            Self::Pseudo(_) => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pseudo {
    /// No stack could be read.
    OutOfContext,
    /// The block is older than the recording.
    AllocatedBeforeCollection,
    /// The outer frames lie beyond `--max-depth`.
    CutAtMaxDepth,
    /// The outer frames could not be read.
    CutUnreadable,
    /// The memory is a mapping that the program made.
    Mapping,
}

impl Pseudo {
    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfContext => "OutOfContext",
            Self::AllocatedBeforeCollection => "AllocatedBeforeCollection",
            Self::CutAtMaxDepth => "[cut: max depth]",
            Self::CutUnreadable => "[cut: unreadable]",
            Self::Mapping => "[mmap]",
        }
    }
}

/// A node of the trace tree. `parent` is the caller's, and has a lower id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub parent: StackId,
    pub location: LocationId,
}

/// Where blocks come from. Every count in the trace belongs to one origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub process: ProcessId,
    pub thread: ThreadId,
    pub stack: StackId,
}

/// Names for locations. A later entry for a location or module replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    /// Defines the next string ids.
    pub strings: Vec<String>,
    /// Inlined functions come first, innermost first. Empty if no name was found.
    pub locations: Vec<(LocationId, Vec<Symbol>)>,
    pub modules: Vec<(ModuleId, DebugInfo)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Symbol {
    /// Demangled, with its namespace and template arguments but no parameters, return type or hash.
    pub function: StringId,
    /// As the linker knows it; the same as `function` in C.
    pub mangled: StringId,
    pub file: Option<StringId>,
    /// 0 if unknown.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}

/// The best source of names that was found for a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DebugInfo {
    /// The file was gone, unreadable or replaced by another build.
    FileMissing,
    /// Stripped: only exported functions have names.
    Exports,
    /// A symbol table, but no lines or inlined frames.
    Functions,
    Lines,
}

/// What happened in one span of time. Buckets come in order and do not overlap; quiet time may
/// have none. Each list is sorted by origin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    pub span: Span,
    #[serde(with = "columns")]
    pub births: Vec<Births>,
    /// Blocks from earlier buckets that died in this one.
    #[serde(with = "columns")]
    pub deaths: Vec<Chunk>,
    /// This bucket's births by [`size_class`](super::size_class).
    #[serde(with = "columns")]
    pub sizes: Vec<Tally>,
    /// This bucket's deaths by [`lifetime_class`](super::lifetime_class).
    #[serde(with = "columns")]
    pub lifetimes: Vec<Tally>,
    /// Only when sampling.
    pub variances: Vec<Variance>,
    /// The peaks that were raised in this bucket. The last one of a scope in the trace is its peak.
    pub peaks: Vec<Peak>,
    /// Resident bytes near the end of the bucket, for the processes where that changed.
    pub resident: Vec<(ProcessId, u64)>,
    /// Events that were dropped.
    pub lost: Vec<(ProcessId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Births {
    pub origin: OriginId,
    pub born: Amount,
    /// The part of `born` that died in the same bucket.
    pub died: Amount,
}

/// Blocks with the same origin, type and time of birth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub origin: OriginId,
    /// One bucket's span; or several merged, where an origin would have too many chunks at once.
    pub born: Span,
    pub type_id: TypeId,
    pub amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub origin: OriginId,
    pub class: u8,
    pub count: u64,
}

/// Unbiased estimates of the sampling variance of an origin's `born` in one bucket. They add up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variance {
    pub origin: OriginId,
    pub count: f32,
    pub bytes: f32,
}

/// The instant of the highest live total so far.
///
/// An origin's share is what it has live at the end of the bucket plus its correction, or nothing
/// if its process ended before `time`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    /// `None` for the sum over all processes.
    pub process: Option<ProcessId>,
    pub time: Time,
    pub live: Amount,
    #[serde(with = "columns")]
    pub corrections: Vec<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub origin: OriginId,
    pub amount: Amount,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    Exec,
    /// It ended, and the kernel did not tell how.
    Unknown,
    /// Recording stopped first.
    StillRunning,
}

impl Ending {
    /// Whether it is by the signal of a fault in the program, or of a limit that it has run into.
    pub fn is_fault(self) -> bool {
        const FAULTS: [i32; 9] = [
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGABRT,
            libc::SIGSYS,
            libc::SIGTRAP,
            libc::SIGXCPU,
            libc::SIGXFSZ,
        ];

        matches!(self, Self::Signalled(signal) if FAULTS.contains(&signal))
    }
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

/// What rewriting the trace has cost it so far. There is one at most, right after [`Start`].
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

/// The last record of a finished trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub time: Time,
    /// How the process that recording began with ended.
    pub ending: Ending,
}
