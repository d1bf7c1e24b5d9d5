//! Turns addresses into functions, inlined frames, files and lines.
//!
//! Nothing is read before a location needs it. The files may be damaged or may change at any time:
//! that costs names, never the collector. So does a panic, which costs one module's names.

mod aliases;
mod bytes;
mod debug_files;
mod debuginfod;
mod demangle;
mod dwarf;
pub mod elf;
mod functions;
mod later;
mod linker;
mod module;
mod module_files;
mod offered;
mod perf_map;
mod strings;
mod symbolizer;
mod table;

pub use crate::process::modules::Identity;
pub use debuginfod::{hurry_downloads, may_download, take_warnings};
pub use demangle::demangle;
pub use dwarf::types;
pub use elf::build_id;
pub use functions::has_function;
pub use heaptrace_shared::event::FileStamp;
pub use later::{Finding, improve};
pub use linker::LinkerNames;
pub use module_files::{ModuleFile, ModuleFiles};
pub use offered::Offered;
pub use perf_map::PerfMap;
pub use symbolizer::Symbolizer;
pub use table::SymbolKind;

/// A function at an address, before its names are demangled and interned.
#[derive(Debug, Default)]
struct Call {
    /// Mangled, where the compiler left such a name.
    name: String,
    /// The names of other functions that the linker or the compiler has given the same code.
    folded: Vec<String>,
    place: Place,
}

/// A position in the source. Line and column are 0 if unknown.
#[derive(Debug, Default)]
struct Place {
    file: Option<String>,
    line: u32,
    column: u32,
}
