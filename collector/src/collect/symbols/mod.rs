//! Turns addresses into functions, inlined frames, files and lines.
//!
//! Nothing is read before a location needs it. The files may be damaged or may change at any time:
//! that costs names, never the collector.

mod allocators;
mod bytes;
mod debug_files;
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
mod later;
mod linker;
mod mapped;
mod module;
mod offered;
mod perf_map;
mod table;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use hashbrown::HashMap;

use crate::trace::{
    Id, Location, LocationId, Module, ModuleId, Names, Process, ProcessId, StringId, Symbol,
};
pub use bytes::Bytes;
use debug_files::Search;
pub use debuginfod::{hurry_downloads, may_download, take_warnings};
pub use demangle::demangle;
pub use dwarf::types;
pub use elf::build_id;
pub use later::{Finding, improve};
pub use linker::LinkerNames;
pub use mapped::{foreign_root, open_module};
use module::ModuleNames;
pub use offered::Offered;
use perf_map::PerfMap;
pub use table::SymbolKind;

/// A function at an address, before its names are demangled and interned.
#[derive(Debug)]
struct Call {
    /// Mangled, where the compiler left such a name.
    name: String,
    place: Place,
}

/// A position in the source. Line and column are 0 if unknown.
#[derive(Debug, Default)]
struct Place {
    file: Option<String>,
    line: u32,
    column: u32,
}

/// Not `Send`: make it on the thread that uses it.
#[derive(Default)]
pub struct Symbolizer {
    unread: HashMap<ModuleId, (Search, Option<File>)>,
    modules: HashMap<ModuleId, ModuleNames>,
    /// For the processes that run.
    perf_maps: HashMap<ProcessId, PerfMap>,
    strings: HashMap<String, StringId>,
    string_count: usize,
    /// From a mangled name to the readable one.
    functions: HashMap<StringId, StringId>,
    /// About the modules that have been read, for the caller to take.
    pub warnings: Vec<String>,
}

impl Symbolizer {
    /// For a trace that already has these strings.
    fn after(strings: &[String]) -> Self {
        let numbered = strings.iter().cloned().zip((0..).map(StringId));
        Self { strings: numbered.collect(), string_count: strings.len(), ..Self::default() }
    }

    pub fn add_process(&mut self, id: ProcessId, process: &Process) {
        let forked_from = process.forked.then_some(process.parent_pid);
        self.perf_maps.insert(id, PerfMap::new(process.pid, forked_from));
    }

    /// Some runtimes name their generated code only as they exit.
    pub fn end_process(&mut self, id: ProcessId) -> Names {
        let mut names = Names::default();
        self.name_generated(id, &[], &mut names);
        self.perf_maps.remove(&id);
        names
    }

    /// `file` must be the very build that `module` describes. `root` is the root directory of the
    /// traced process, where that differs from ours.
    pub fn add_module(
        &mut self,
        id: ModuleId,
        module: &Module,
        file: Option<File>,
        root: Option<PathBuf>,
    ) {
        self.unread.insert(id, (Search::new(module, root), file));
    }

    /// Names all locations but the pseudo-frames. String ids go on from the call before.
    pub fn name(&mut self, locations: &[(LocationId, Location)]) -> Names {
        let mut names = Names::default();
        let (mut code, mut generated) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &(id, location) in locations {
            match location {
                Location::Code { module, address, .. } => code.push((module, address, id)),
                Location::Generated { process, address } => {
                    generated.entry(process).or_default().push((id, address))
                }
                Location::Pseudo(_) => {}
            }
        }
        for (process, locations) in generated {
            self.name_generated(process, &locations, &mut names);
        }
        // Neighbours share their debug information, which is kept only for a while.
        code.sort_unstable();
        for (module, address, id) in code {
            if let Some((search, file)) = self.unread.remove(&module) {
                let opened = ModuleNames::open(search, file);
                names.modules.push((module, opened.debug_info()));
                self.modules.insert(module, opened);
            }
            let calls = self.modules.get_mut(&module).map(|module| {
                let calls = module.calls(address);
                self.warnings.append(&mut module.warnings);
                calls
            });
            let symbols =
                calls.into_iter().flatten().map(|call| self.symbol(call, &mut names.strings));
            names.locations.push((id, symbols.collect()));
        }
        names.locations.sort_unstable_by_key(|&(id, _)| id);
        names
    }

    fn name_generated(&mut self, process: ProcessId, new: &[(LocationId, u64)], names: &mut Names) {
        let calls = match self.perf_maps.get_mut(&process) {
            Some(map) => map.name(new),
            None => new.iter().map(|&(id, _)| (id, None)).collect(),
        };
        for (id, call) in calls {
            let symbol = call.map(|call| self.symbol(call, &mut names.strings));
            names.locations.push((id, Vec::from_iter(symbol)));
        }
    }

    fn symbol(&mut self, Call { name, place }: Call, new_strings: &mut Vec<String>) -> Symbol {
        let mut intern = |text: &str| {
            *self.strings.entry_ref(text).or_insert_with(|| {
                new_strings.push(text.to_owned());
                self.string_count += 1;
                StringId::from_index(self.string_count - 1)
            })
        };
        let name = demangle::without_suffixes(&name);
        let mangled = intern(name);
        let function = *(self.functions.entry(mangled))
            .or_insert_with(|| demangle::demangle(name).map_or(mangled, |name| intern(&name)));
        let file = place.file.as_deref().map(intern);
        Symbol { function, mangled, file, line: place.line, column: place.column }
    }
}
