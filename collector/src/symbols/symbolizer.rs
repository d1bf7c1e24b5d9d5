//! Names locations module by module, and keeps the tables of the modules that are still in use.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use hashbrown::{HashMap, HashSet};
use lru::LruCache;

use super::module::ModuleNames;
use super::strings::Strings;
use super::{FileStamp, ModuleFile, PerfMap};
use crate::system::files::file_name;
use crate::system::{descriptors, panics};
use crate::trace::{DebugInfo, Location, LocationId, ModuleId, Names, ProcessId};

/// The most modules whose tables are kept. Each has a few files open.
const MOST_MODULES: usize = 256;

/// Locations in one module, with their addresses.
type Wanted = Vec<(LocationId, u64)>;

struct OpenModule {
    names: ModuleNames,
    file: Weak<ModuleFile>,
    stamp: Option<FileStamp>,
}

/// Not `Send`: make it on the thread that uses it.
pub struct Symbolizer {
    modules: LruCache<ModuleId, OpenModule>,
    /// The locations of modules whose file was missing. It may turn up in a later process.
    unnamed: HashMap<ModuleId, Wanted>,
    /// The modules that have led to a panic, and are not read again.
    failed: HashSet<ModuleId>,
    /// For the processes that run generated code.
    perf_maps: HashMap<ProcessId, PerfMap>,
    strings: Strings,
    /// Whether the user has been told that files were closed before their names were read.
    has_warned_of_closed_files: bool,
    /// The caller takes these, and writes them to the trace.
    pub warnings: Vec<String>,
}

impl Symbolizer {
    /// For a trace that already has these strings.
    pub fn after(strings: &[String]) -> Self {
        let most = NonZeroUsize::new(descriptors::share(12, MOST_MODULES));
        Self {
            modules: LruCache::new(most.unwrap_or(NonZeroUsize::MIN)),
            unnamed: HashMap::new(),
            failed: HashSet::new(),
            perf_maps: HashMap::new(),
            strings: Strings::after(strings),
            has_warned_of_closed_files: false,
            warnings: Vec::new(),
        }
    }

    pub fn add_process(&mut self, id: ProcessId, perf_map: PerfMap) {
        self.perf_maps.insert(id, perf_map);
    }

    /// Some runtimes name their generated code only as they exit.
    pub fn end_process(&mut self, id: ProcessId) -> Names {
        let mut names = Names::default();
        self.name_generated(id, &[], &mut names);
        self.perf_maps.remove(&id);
        names
    }

    /// Names all locations but the pseudo-frames. `files` has each of their modules, and those that
    /// have turned up after being missing. String ids go on from the call before.
    pub fn name(
        &mut self,
        locations: &[(LocationId, Location)],
        files: Vec<Arc<ModuleFile>>,
    ) -> Names {
        let mut names = Names::default();
        let (mut code, mut generated) = (HashMap::<_, Wanted>::new(), BTreeMap::<_, Wanted>::new());
        for &(id, location) in locations {
            let wanted = match location {
                Location::Code { module, .. } => code.entry(module).or_default(),
                Location::Generated { process, .. } => generated.entry(process).or_default(),
                Location::Pseudo(_) => continue,
            };
            wanted.push((id, location.address()));
        }
        for (process, wanted) in generated {
            self.name_generated(process, &wanted, &mut names);
        }
        for file in files {
            self.name_in_file(&file, code.remove(&file.id).unwrap_or_default(), &mut names);
            drop(file);
            self.release_unused();
        }
        names.locations.sort_unstable_by_key(|&(id, _)| id);
        names
    }

    /// Drops the tables and files of the modules that nothing refers to any more.
    pub fn release_unused(&mut self) {
        let unused = self.modules.iter().filter(|(_, opened)| opened.file.strong_count() == 0);
        for id in Vec::from_iter(unused.map(|(&id, _)| id)) {
            self.modules.pop(&id);
        }
    }

    /// Each module is read again when it is next needed.
    pub fn release_all(&mut self) {
        self.modules.clear();
    }

    fn name_in_file(&mut self, file: &Arc<ModuleFile>, mut wanted: Wanted, names: &mut Names) {
        let (id, stamp) = (file.id, file.stamp());
        let is_current =
            |it: &OpenModule| it.stamp == stamp && it.file.as_ptr() == Arc::as_ptr(file);
        let known = self.modules.pop(&id).filter(is_current);
        if stamp.is_some() && known.is_none() {
            wanted.extend(self.unnamed.remove(&id).into_iter().flatten());
        }
        if wanted.is_empty() {
            return;
        }
        let open = || known.map_or_else(|| file.read(), |it| it.names);
        let Some(module) = self.name_in_module((id, &file.path), open, &mut wanted, names) else {
            return;
        };
        if module.debug_info == DebugInfo::FileMissing {
            self.unnamed.entry(id).or_default().extend(wanted);
            // A stamp means that the file was once open, so it was closed to save descriptors.
            if stamp.is_some() && !std::mem::replace(&mut self.has_warned_of_closed_files, true) {
                self.warnings.push(format!(
                    "some deleted programs or libraries have no names, as more of them waited to be \
                     read than the collector keeps open with a limit of {} file descriptors",
                    descriptors::limit()
                ));
            }
        }
        self.modules.put(id, OpenModule { names: module, file: Arc::downgrade(file), stamp });
    }

    /// Adds an entry for each of `wanted`. Returns the module's tables, unless it has failed.
    pub(super) fn name_in_module(
        &mut self,
        (id, path): (ModuleId, &str),
        open: impl FnOnce() -> ModuleNames,
        wanted: &mut [(LocationId, u64)],
        names: &mut Names,
    ) -> Option<ModuleNames> {
        // Nearby addresses share a compilation unit, and only a few units are kept open.
        wanted.sort_unstable_by_key(|&(_, address)| address);
        let (mut found, mut tables) = (Vec::new(), None);
        if !self.failed.contains(&id) {
            let outcome = panics::contain(|| {
                let mut tables = open();
                for &(_, address) in &*wanted {
                    let calls = tables.calls(address).into_iter();
                    let symbols = calls.map(|call| self.strings.symbol(call, &mut names.strings));
                    found.push(symbols.collect());
                }
                panics::provoke("names", file_name(path));
                self.warnings.extend(tables.take_warning());
                tables
            });
            tables = outcome.map(Some).unwrap_or_else(|bug| {
                found.clear();
                self.failed.insert(id);
                self.warnings.push(format!("names in {path} are missing, as {bug}"));
                None
            });
        }
        found.resize_with(wanted.len(), Vec::new);
        names.locations.extend(wanted.iter().map(|&(location, _)| location).zip(found));
        let debug_info = tables.as_ref().map_or(DebugInfo::FileMissing, |it| it.debug_info);
        names.modules.push((id, debug_info));
        tables
    }

    fn name_generated(&mut self, process: ProcessId, new: &[(LocationId, u64)], names: &mut Names) {
        let outcome = self.perf_maps.get_mut(&process).map(|map| {
            panics::contain(|| {
                let named = map.name(new).into_iter().map(|(id, call)| {
                    let symbol = call.map(|call| self.strings.symbol(call, &mut names.strings));
                    (id, Vec::from_iter(symbol))
                });
                Vec::from_iter(named)
            })
        });
        if let Some(Err(bug)) = &outcome {
            self.perf_maps.remove(&process);
            self.warnings.push(format!("names of generated code are missing, as {bug}"));
        }
        let nameless = || new.iter().map(|&(id, _)| (id, Vec::new())).collect();
        names.locations.extend(outcome.and_then(Result::ok).unwrap_or_else(nameless));
    }
}
