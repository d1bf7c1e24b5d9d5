//! Each thing that can be missing, and the name by which a gate knows it.

use std::fmt;

use crate::system::files::file_name;
use crate::trace::{
    AllocatorSign, Amount, CollectorEnd, DebugInfo, ModuleId, Notice, ProcessId, Pseudo, Rollup,
    Time,
};

/// The name by which a gate is told to accept a gap. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapKind {
    Events,
    Allocator,
    Untraced,
    Unexplained,
    Crash,
    NoMatch,
    Graph,
}

impl GapKind {
    /// In the order of the variants.
    pub const NAMES: [(Self, &str); 7] = [
        (Self::Events, "events"),
        (Self::Allocator, "allocator"),
        (Self::Untraced, "untraced"),
        (Self::Unexplained, "unexplained"),
        (Self::Crash, "crash"),
        (Self::NoMatch, "no-match"),
        (Self::Graph, "graph"),
    ];
}

/// A kind of gap, in one program or in any: `untraced:git`, or `untraced`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GapName {
    pub kind: GapKind,
    pub program: Option<String>,
}

impl GapName {
    pub fn covers(&self, gap: &Self) -> bool {
        self.kind == gap.kind && (self.program.is_none() || self.program == gap.program)
    }
}

impl fmt::Display for GapName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(GapKind::NAMES[self.kind as usize].1)?;
        self.program.iter().try_for_each(|program| write!(formatter, ":{program}"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    Damaged(String),
    StillRecording,
    CutOff,
    /// The recording has ended before the program, for lack of memory.
    OutOfMemory(CollectorEnd),
    LostEvents(u64),
    /// The text is the collector's.
    Incomplete(String),
    Allocator {
        module: String,
        sign: AllocatorSign,
    },
    Untraced {
        program: String,
        reason: String,
        pids: Vec<u32>,
    },
    /// The text is the collector's.
    UntracedChildren(String),
    NothingTraced,
    /// The anonymous memory of these processes grew by up to `bytes` more than their heaps.
    Unexplained {
        program: String,
        pids: Vec<u32>,
        bytes: u64,
        /// In some process it is more than the heap's peak, and no other gap accounts for that.
        outweighs_heap: bool,
    },
    Crashed {
        program: String,
        signal: i32,
        pids: Vec<u32>,
    },
    /// The filters leave no stack.
    NoMatch,
    /// The range of births holds no time of the recording.
    NoBirths,
    /// A graph may lack pointers or hide leaks. The text is the collector's.
    BlindGraph(String),
    /// The process has ended, and its last graph is from this earlier time.
    NoGraphAtEnd(ProcessId, Time),
    NoGraph(Unexamined),
    /// The text is the collector's.
    Warning(String),
    Attached,
    /// Old detail was coarsened or dropped, and this many process images were summed with others.
    RolledUp(Rollup, u64),
    PastTheEnd(Time),
    /// The birth range cuts through merged chunks.
    Apportioned,
    /// This many allocations have a stack that ends in this pseudo-frame.
    Stacks(Pseudo, u64),
    /// This many allocations have a stack that was in part found through frame pointers.
    Guessed(u64),
    /// Modules with sites in them but no source lines, the busiest first.
    Names(DebugInfo, Vec<ModuleId>),
    /// Modules with sites in them that have not been searched for names.
    NamesPending(Vec<ModuleId>),
}

/// The processes that have live blocks but no heap graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Unexamined {
    pub processes: u64,
    pub largest: ProcessId,
    pub live: Amount,
}

impl Gap {
    /// `None` for unexplained growth, which is judged only together with the process's heap.
    pub(crate) fn of_notice(notice: &Notice) -> Option<Self> {
        Some(match notice.clone() {
            Notice::Untraced { pid, program, reason } => {
                Self::Untraced { program, reason, pids: vec![pid] }
            }
            Notice::Incomplete(text) => Self::Incomplete(text),
            Notice::Warning(text) => Self::Warning(text),
            Notice::UntracedChildren(text) => Self::UntracedChildren(text),
            Notice::Allocator { module, sign } => Self::Allocator { module, sign },
            Notice::UnexplainedGrowth { .. } => return None,
        })
    }

    /// `None` for a mere note, which fails no gate.
    pub fn kind(&self) -> Option<GapKind> {
        Some(match self {
            Self::Damaged(_)
            | Self::StillRecording
            | Self::CutOff
            | Self::OutOfMemory(_)
            | Self::LostEvents(_)
            | Self::Incomplete(_) => GapKind::Events,
            Self::Allocator { .. } => GapKind::Allocator,
            Self::Untraced { .. } | Self::UntracedChildren(_) | Self::NothingTraced => {
                GapKind::Untraced
            }
            Self::Unexplained { outweighs_heap: true, .. } => GapKind::Unexplained,
            Self::Crashed { .. } => GapKind::Crash,
            Self::NoMatch | Self::NoBirths => GapKind::NoMatch,
            Self::BlindGraph(_) | Self::NoGraphAtEnd(..) | Self::NoGraph(_) => GapKind::Graph,
            _ => return None,
        })
    }

    pub fn name(&self) -> Option<GapName> {
        let program = match self {
            Self::Allocator { module: path, .. } | Self::Untraced { program: path, .. } => {
                Some(file_name(path).to_owned())
            }
            Self::Unexplained { program, .. } | Self::Crashed { program, .. } => {
                Some(program.clone())
            }
            _ => None,
        };
        Some(GapName { kind: self.kind()?, program })
    }

    /// Whether calls of an allocator are missing from the trace.
    pub fn is_incomplete(&self) -> bool {
        matches!(self.kind(), Some(GapKind::Events | GapKind::Allocator | GapKind::Untraced))
    }

    /// Whether a gate may pass in spite of it.
    pub fn is_accepted(&self, allowed: &[GapName]) -> bool {
        let is_allowed = |name: GapName| allowed.iter().any(|it| it.covers(&name));
        *self != Self::NothingTraced && self.name().is_none_or(is_allowed)
    }
}
