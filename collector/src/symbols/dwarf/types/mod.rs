//! The types in debug information, and the variables and classes that have them.
//!
//! A type is read when it is first asked for, without those that it refers to. Damaged types can
//! contain themselves, so whoever descends into them must limit the depth.

mod crates;
mod definitions;
mod entry;
mod index;
mod links;
mod locals;
mod model;
mod read;
mod search;
mod signatures;
mod strings;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::{DebugInfoOffset, UnitOffset};
use hashbrown::{HashMap, HashSet};

use super::unit::UnitFile;
use super::{Dwarf, names};
use crate::symbols::debug_files::FileSearch;
use crate::symbols::demangle::demangle;
use crate::symbols::elf::Elf;
use crate::symbols::module::is_c_library;
use crate::symbols::{FileStamp, Identity, debuginfod};
use crate::system::descriptors;
use crate::trace::Table;
use entry::Entry;
use index::Index;
pub use index::Storage;
pub use locals::{Base, Local, Position};
pub use model::*;
pub use signatures::Signature;

/// How many bytes of further compilation units may be read after each [`DebugTypes::renew`].
const BUDGET: usize = 48 << 20;
/// Past any of these limits, the whole cache is dropped. Each module keeps files open.
const MOST_MODULES: usize = 128;
/// Modules that the current process has not loaded.
const MOST_OTHER_MODULES: usize = 8;
const MOST_UNITS: usize = 1024;
const MOST_TYPES: usize = 500_000;

/// The debug information of one module.
struct Source {
    dwarf: Dwarf,
    index: Index,
    has_rust: bool,
}

enum State {
    Unread(Entry),
    Read(Rc<Type>),
}

type UnitKey = (SourceId, UnitFile, Option<DebugInfoOffset>);

#[derive(Default)]
pub struct DebugTypes {
    /// With the stamp of the file that each was read from.
    modules: HashMap<Identity, (Option<SourceId>, Option<FileStamp>)>,
    sources: Table<SourceId, Source>,
    types: Table<TypeKey, State>,
    keys: HashMap<(UnitKey, UnitOffset), TypeKey>,
    synthesized: HashMap<(&'static str, TypeKey), TypeKey>,
    /// The units whose bytes have been counted against the budget.
    entered: HashSet<(SourceId, DebugInfoOffset)>,
    spent: usize,
}

impl DebugTypes {
    /// Renews the budget, for a process with these modules. Earlier keys and ids become invalid.
    pub fn renew(&mut self, loaded: &HashMap<&Identity, Option<FileStamp>>) {
        self.spent = 0;
        self.modules.retain(|module, (source, _)| source.is_some() || loaded.contains_key(module));
        let others = self.modules.keys().filter(|&module| !loaded.contains_key(module)).count();
        let has_changed = self.modules.iter().any(|(module, (_, stamp))| {
            loaded.get(module).is_some_and(|now| now.is_some() && now != stamp)
        });
        if has_changed
            || others > MOST_OTHER_MODULES
            || self.sources.len() > MOST_MODULES
            || self.entered.len() > MOST_UNITS
            || self.types.len() > MOST_TYPES
        {
            *self = Self::default();
        }
    }

    /// Whether some types have been left unread, to save time.
    pub fn is_spent(&self) -> bool {
        self.spent > BUDGET
    }

    /// `None` without debug information. `file` and `root` are as for `SymbolTables`.
    pub fn source(
        &mut self,
        module: &Identity,
        file: Option<&File>,
        root: &Option<PathBuf>,
    ) -> Option<SourceId> {
        if let Some(&(known, _)) = self.modules.get(module) {
            return known;
        }
        let search = FileSearch::new(&module.module(file), root.clone());
        let open = || {
            (!is_c_library(&search.module)).then_some(())?;
            let (path, elf) = local_file(&search, module, file)
                .or_else(|| debuginfod::cached(&search.build_id))?;
            self.add_source(&elf, &path, search)
        };
        let id = open();
        self.modules.insert(module.clone(), (id, file.and_then(FileStamp::of)));
        id
    }

    pub(in crate::symbols) fn add_source(
        &mut self,
        elf: &Elf,
        path: &Path,
        search: FileSearch,
    ) -> Option<SourceId> {
        let is_signed = elf.section(".comment").is_some_and(|it| it.has_texts(&["rustc"])[0]);
        let dwarf = Dwarf::new(elf, path, search)?;
        let has_rust = is_signed || Self::begins_with_rust(&dwarf);
        Some(self.sources.push(Source { dwarf, index: Index::default(), has_rust }))
    }

    pub fn get(&mut self, key: TypeKey) -> Rc<Type> {
        let entry = match &self.types[key] {
            State::Read(known) => return Rc::clone(known),
            State::Unread(entry) => entry.clone(),
        };
        let read = Rc::new(self.read(entry, 0).unwrap_or_default());
        self.types[key] = State::Read(Rc::clone(&read));
        read
    }

    /// A type that debug information lacks. There is one for each `kind` and `basis`. `make` is
    /// given its key.
    pub fn synthesize(
        &mut self,
        kind: &'static str,
        basis: TypeKey,
        make: impl FnOnce(&mut Self, TypeKey) -> Type,
    ) -> TypeKey {
        if let Some(key) = self.synthesized(kind, basis) {
            return key;
        }
        let key = self.types.push(State::Read(Rc::default()));
        self.synthesized.insert((kind, basis), key);
        self.types[key] = State::Read(Rc::new(make(self, key)));
        key
    }

    pub fn synthesized(&self, kind: &'static str, basis: TypeKey) -> Option<TypeKey> {
        self.synthesized.get(&(kind, basis)).copied()
    }

    /// The class called `name`, if the function at `address` is one of its own methods.
    pub fn class_of_method(
        &mut self,
        source: SourceId,
        address: u64,
        name: &str,
    ) -> Option<TypeKey> {
        let mut method = self.function_at(source, address)?;
        let own_name = self.function_name(&method)?.replace(' ', "");
        let rest = own_name.strip_prefix(&name.replace(' ', ""))?.strip_prefix("::")?;
        (!rest.contains("::")).then_some(())?;
        for link in [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification] {
            method = method.read().and_then(|it| self.follow(&method, &it, link)).unwrap_or(method);
        }
        Some(self.key(method.at(method.unit.functions().parent(method.offset)?)))
    }

    fn function_at(&mut self, source: SourceId, address: u64) -> Option<Entry> {
        let start = self.sources[source].dwarf.units_at(address).next()?;
        let unit = self.enter(source, start)?;
        Some(unit.at(unit.unit.functions().at(address, None)?.1))
    }

    fn function_name(&mut self, function: &Entry) -> Option<String> {
        let units = &mut self.sources[function.source].dwarf.units;
        let name = names::function_name(units, &function.unit, function.offset)?;
        Some(demangle(&name).unwrap_or(name))
    }

    /// The first entry of a unit, unless the unit is new and the budget is spent.
    fn enter(&mut self, source: SourceId, start: DebugInfoOffset) -> Option<Entry> {
        let is_new = !self.entered.contains(&(source, start));
        if is_new && self.is_spent() {
            return None;
        }
        let unit = self.sources[source].dwarf.units.get(UnitFile::Main, start)?;
        if is_new {
            self.entered.insert((source, start));
            self.spent += unit.get().header.length_including_self();
        }
        Some(Entry { source, offset: unit.get().header.root_offset(), unit })
    }

    fn key(&mut self, entry: Entry) -> TypeKey {
        let (file, start) = entry.unit.identity();
        let known = self.keys.entry(((entry.source, file, start), entry.offset));
        *known.or_insert_with(|| self.types.push(State::Unread(entry)))
    }
}

/// The build id of a module whose debug information only a download can give.
pub fn missing_build(
    module: &Identity,
    file: Option<&File>,
    root: &Option<PathBuf>,
) -> Option<Vec<u8>> {
    let search = FileSearch::new(&module.module(file), root.clone());
    local_file(&search, module, file).is_none().then_some(search.build_id)
}

/// The file on this machine that has a module's debug information, and its path.
fn local_file(
    search: &FileSearch,
    module: &Identity,
    file: Option<&File>,
) -> Option<(PathBuf, Elf)> {
    let file = file.and_then(|file| descriptors::opened(file.try_clone()));
    match file.and_then(|file| Elf::of_module(module, file.into())) {
        Some(own) if own.has_dwarf() => Some((search.module.clone(), own)),
        own => search.separate(own.as_ref()).filter(|(_, elf)| elf.has_dwarf()),
    }
}
