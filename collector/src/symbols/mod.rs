//! Turns addresses into functions, inlined frames, files and lines.
//!
//! Nothing is read before a location needs it. The files may be damaged or may change at any time:
//! that costs names, never the collector.

mod bytes;
mod debug_files;
mod demangle;
mod dwarf;
mod elf;
mod linker;
mod mapped;
mod module;
mod table;

use std::fs::File;
use std::path::PathBuf;

use hashbrown::HashMap;

use crate::trace::{Id, Location, LocationId, Module, ModuleId, Names, StringId, Symbol};
pub use bytes::Bytes;
use debug_files::Search;
pub use elf::build_id;
pub use linker::LinkerNames;
pub use mapped::{foreign_root, open_module};
use module::ModuleNames;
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
    strings: HashMap<String, StringId>,
    /// From a mangled name to the readable one.
    functions: HashMap<StringId, StringId>,
}

impl Symbolizer {
    pub fn new() -> Self {
        Self::default()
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
        let mut code = Vec::new();
        for &(id, location) in locations {
            match location {
                Location::Code { module, address, .. } => code.push((module, address, id)),
                Location::Generated { .. } => names.locations.push((id, Vec::new())),
                Location::Pseudo(_) => {}
            }
        }
        // Neighbours share their debug information, which is kept only for a while.
        code.sort_unstable();
        for (module, address, id) in code {
            if let Some((search, file)) = self.unread.remove(&module) {
                let opened = ModuleNames::open(search, file);
                names.modules.push((module, opened.debug_info()));
                self.modules.insert(module, opened);
            }
            let calls = self.modules.get_mut(&module).map(|module| module.calls(address));
            let symbols =
                calls.into_iter().flatten().map(|call| self.symbol(call, &mut names.strings));
            names.locations.push((id, symbols.collect()));
        }
        names.locations.sort_unstable_by_key(|&(id, _)| id);
        names
    }

    fn symbol(&mut self, Call { name, place }: Call, new_strings: &mut Vec<String>) -> Symbol {
        let mut intern = |text: &str| {
            let next = StringId::from_index(self.strings.len());
            *self.strings.entry_ref(text).or_insert_with(|| {
                new_strings.push(text.to_owned());
                next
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
