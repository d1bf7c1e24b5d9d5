//! The record of something that the recording missed. Its layout is the file format, as in `records`.

use serde::{Deserialize, Serialize};

use super::Time;

/// Something that the recording did not see.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Notice {
    /// A program ran untraced. `reason` completes "not traced: ...".
    Untraced { pid: u32, program: String, reason: String },
    /// Events are missing, so the trace is not complete. A whole sentence, less its full stop.
    Incomplete(String),
    /// Worth a warning, but the counts stand. A whole sentence, less its full stop.
    Warning(String),
    /// Processes that can't be named may have run untraced. A whole sentence, less its full stop.
    UntracedChildren(String),
    /// The executable or library at this path allocates without the hooks.
    Allocator { module: String, sign: AllocatorSign },
    /// The anonymous memory of the image with this pid and start has grown by `bytes` more than its
    /// heap, stacks and globals. A later notice about the same image replaces an earlier one.
    UnexplainedGrowth { pid: u32, start: Time, bytes: u64 },
}

/// How a module is known to have an allocator of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AllocatorSign {
    /// It holds the allocator of this name.
    LinkedIn(String),
    /// It calls a shared allocator by a name that is not hooked.
    Calls { allocator: String, function: String },
    /// Its `malloc` comes before the library's.
    OwnMalloc,
    /// It sets a global allocator in Rust, which may yet pass its calls on to `malloc`.
    RustGlobal,
    /// It holds an allocator that has hooks, or could have, but blocks may get past them. `cause`
    /// completes "it has the allocator linked in, but ...".
    Unhooked { allocator: String, cause: String },
}

impl Notice {
    /// Whether blocks may lie unrecorded among recorded ones.
    pub fn tells_of_unseen_calls(&self) -> bool {
        match self {
            // That is often the default allocator, and otherwise one with a heap of its own.
            Self::Allocator { sign: AllocatorSign::RustGlobal, .. } => false,
            other => matches!(other, Self::Allocator { .. } | Self::Incomplete(_)),
        }
    }
}
