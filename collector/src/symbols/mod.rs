//! Turns addresses into functions, inlined frames, files and lines.
//!
//! Nothing is read before a location needs it. The files may be damaged or may change at any time.
//! That can cost names, but never ends the collector; a panic costs the names of one module.
//!
//! `symbolizer` is the entry point while recording, `stored` for a stored trace, and `linker`,
//! `stored_variables` and [`types`] for heap graphs. `debug_files` finds a module's files, and `module` chooses among their
//! sources of names: `dwarf` and the symbol `table`s. `perf_map` names generated code.
//! `packages` and `crates` tell where code comes from.

mod aliases;
mod bytes;
mod call;
mod crates;
mod debug_files;
mod debuginfod;
mod demangle;
mod dwarf;
mod dynamic;
pub mod elf;
mod linker;
mod module;
mod module_files;
mod packages;
mod perf_map;
mod stored;
mod stored_variables;
mod strings;
mod symbolizer;
mod table;
mod user_files;

pub use crate::process::modules::Identity;
pub use crates::{crates_of, is_rust_symbol};
pub use debuginfod::{download_to_cache, hurry_downloads, may_download, take_warnings};
pub use demangle::demangle;
pub use dwarf::types;
pub use dynamic::DynamicSymbols;
pub use heaptrace_shared::event::FileStamp;
pub use linker::SymbolTables;
pub use module_files::{ModuleFile, ModuleFiles};
pub use packages::{components, is_generated, package_of};
pub use perf_map::PerfMap;
pub use stored::{ModuleImprovement, has_function, improve};
pub use stored_variables::StoredVariables;
pub use symbolizer::Symbolizer;
pub use table::{RawSymbol, SymbolKind};
pub use user_files::UserDebugFiles;
