//! The records that define stacks and their names. Their layout is the file format, as in `records`.

use serde::{Deserialize, Serialize};

use super::columns::Row;
use super::{LocationId, ModuleId, ProcessId, StackId, StringId, Table, ThreadId};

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
    /// A holder, type or size that stands in for the stack of an inspected block. It gets a name.
    Group,
}

impl Pseudo {
    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfContext => "OutOfContext",
            Self::AllocatedBeforeCollection => "AllocatedBeforeCollection",
            Self::CutAtMaxDepth => "[cut: max depth]",
            Self::CutUnreadable => "[cut: unreadable]",
            Self::Mapping => "[mmap]",
            Self::Group => "[inspected]",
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    /// `NAME/` if all that is known is that it is in a fetched crate of this name.
    pub file: Option<StringId>,
    /// 0 if unknown.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}

impl Symbol {
    /// The source file, if that is known.
    pub fn source<'t>(&self, strings: &'t Table<StringId, String>) -> Option<&'t str> {
        self.file.map(|id| strings[id].as_str()).filter(|it| !it.ends_with('/'))
    }
}

/// The best source of names that was found for a module. A later variant is a better one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DebugInfo {
    /// The file was gone, unreadable or replaced by another build.
    FileMissing,
    /// Stripped: only exported functions have names.
    Exports,
    /// A symbol table, but no lines or inlined frames.
    Functions,
    Lines,
}

impl Row<2> for Frame {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 2] {
        [self.parent.0.into(), self.location.0.into()]
    }

    fn join([parent, location]: [u64; 2]) -> Self {
        Self { parent: StackId(parent as u32), location: LocationId(location as u32) }
    }
}

impl Row<3> for Origin {
    const DELTAS: usize = 3;

    fn split(&self) -> [u64; 3] {
        [self.process.0.into(), self.thread.0.into(), self.stack.0.into()]
    }

    fn join(cells: [u64; 3]) -> Self {
        let [process, thread, stack] = cells.map(|cell| cell as u32);
        Self { process: ProcessId(process), thread: ThreadId(thread), stack: StackId(stack) }
    }
}
