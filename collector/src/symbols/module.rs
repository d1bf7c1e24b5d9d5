//! One module's sources of names, and the choice among them.

use std::path::Path;

use gimli::Range;

use super::bytes::Bytes;
use super::call::Call;
use super::crates::{Crates, is_rust_symbol};
use super::debug_files::FileSearch;
use super::demangle::{is_mangled, readable};
use super::dwarf::Dwarf;
use super::elf::Elf;
use super::table::{SymbolKind::Function, SymbolTable};
use super::{aliases, debuginfod};
use crate::trace::DebugInfo;

pub struct ModuleNames {
    dwarf: Option<Dwarf>,
    /// The first table that knows an address names it.
    tables: Vec<SymbolTable>,
    pub debug_info: DebugInfo,
    /// The C library has many names for one function, and folds none.
    may_fold: bool,
    /// What to say, once, if split DWARF turns out to be missing.
    without_split: Option<String>,
    /// Searched for `crates` when the first Rust function turns out to have no debug info.
    constants: Option<Bytes>,
    crates: Crates,
}

impl ModuleNames {
    pub fn open(search: FileSearch, own: Option<Elf>) -> Self {
        let without_split = Some(format!(
            "the split DWARF of {} (.dwo or .dwp) is missing or from another build, so inlined calls are left out, and a site may show as its caller",
            search.module.display()
        ));
        let whole = own.as_ref().is_some_and(Elf::has_dwarf);
        let wants_lines = !is_c_library(&search.module);
        let download = || wants_lines.then(|| debuginfod::find(&search.build_id)).flatten();
        let separate = if whole { None } else { search.separate(own.as_ref()).or_else(download) };
        let files = [
            separate.as_ref().map(|(path, elf)| (path.clone(), elf)),
            own.as_ref().map(|elf| (search.module.clone(), elf)),
        ];
        let files = files.iter().flatten();

        let full = |elf: &Elf| SymbolTable::full(elf, Function);
        let mut tables = Vec::from_iter(files.clone().find_map(|(_, elf)| full(elf)));
        let mut debug_info = DebugInfo::Functions;
        if tables.is_empty() {
            tables.extend(own.as_ref().and_then(|own| full(&own.embedded()?)));
            if tables.is_empty() {
                debug_info = own.as_ref().map_or(DebugInfo::FileMissing, |_| DebugInfo::Exports);
            }
            // MiniDebugInfo leaves out what is exported.
            tables.extend(own.as_ref().and_then(|own| SymbolTable::exports(own, Function)));
        }

        let dwarf = (files.clone().find(|(_, elf)| wants_lines && elf.has_dwarf()))
            .and_then(|(path, elf)| Dwarf::new(elf, path, search));
        let debug_info = if dwarf.is_some() { DebugInfo::Lines } else { debug_info };
        let (constants, crates) = (own.and_then(|it| it.section(".rodata")), Crates::default());
        Self { dwarf, tables, debug_info, may_fold: wants_lines, without_split, constants, crates }
    }

    /// Says once that a part of the module's DWARF is missing.
    pub fn take_warning(&mut self) -> Option<String> {
        if let Some(path) = self.dwarf.as_mut().and_then(|it| it.missing_supplement.take()) {
            return Some(format!(
                "the dwz file {path} is missing or from another build, so some names, types and fields are left out; install the whole debug package"
            ));
        }
        self.without_split.take_if(|_| self.dwarf.as_ref().is_some_and(|it| it.lacks_split))
    }

    /// The functions at an address, innermost first.
    pub fn calls(&mut self, address: u64) -> Vec<Call> {
        let aliases =
            self.tables.iter().map(|table| table.aliases(address)).find(|it| !it.is_empty());
        let aliases = aliases.unwrap_or_default();
        let symbol = aliases.first().map(|it| Range { begin: it.range.start, end: it.range.end });
        let mut calls =
            self.dwarf.as_mut().map(|dwarf| dwarf.calls(address, symbol)).unwrap_or_default();
        let mut outer = calls.pop().unwrap_or_default();
        let mut functions = aliases::functions(&aliases, self.may_fold);
        // The lines are those of the function that DWARF names, so that one comes first.
        let described = aliases::position(&functions, &outer.name).unwrap_or(0);
        if !functions.is_empty() {
            let name = functions.remove(described);
            // DWARF has no mangled name for a function of internal linkage, and in C not the public one.
            if !is_mangled(&outer.name) {
                outer.name = name;
            }
            outer.folded = functions;
        }
        // Inlined frames alone would pass for the function that holds them.
        if outer.name.is_empty() {
            return Vec::new();
        }
        if outer.place.file.is_none() && is_rust_symbol(&outer.name) {
            if let Some(constants) = self.constants.take() {
                self.crates =
                    Crates::find(constants, self.tables.iter().flat_map(SymbolTable::all_names));
            }
            outer.place.file =
                self.crates.fetched(&readable(&outer.name)).map(|it| format!("{it}/"));
        }
        calls.retain(|call| !call.name.is_empty());
        calls.push(outer);
        calls
    }
}

/// The C library is in every stack and never names a site, so its symbol table is enough.
/// Unpacking its DWARF would take longer than tracing a short program does.
pub fn is_c_library(module: &Path) -> bool {
    let name = module.file_name().unwrap_or_default().to_string_lossy();
    ["libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "ld-linux", "ld-2.", "ld-musl"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}
