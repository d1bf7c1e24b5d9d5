//! Decides for each module whether it is the application's, a dependency or the runtime.
//!
//! An executable is the application unless it is an interpreter. So is a library, unless it was
//! installed; an installed one still is if it belongs to every program that calls it.

use hashbrown::{HashMap, HashSet};

use super::installed::{self, stem};
use super::programs::Programs;
use super::roles::{Role, is_runtime_module};
use super::scripts::script_runners;
use crate::symbols::{components, package_of};
use crate::system::files::file_name;
use crate::trace::{DebugInfo, Location, LocationId, ModuleId, StackId, Table, Trace};

/// Folders of a project that hold a `main`, beside those of its libraries.
const MAIN_FOLDERS: [&str; 9] =
    ["src", "source", "bin", "app", "apps", "cmd", "tools", "examples", "tests"];

/// With `has_scripts`, a perf map names the user's functions, and so an interpreter's installed
/// extensions are dependencies too.
pub fn roles(trace: &Trace, programs: &Programs, has_scripts: bool) -> Table<ModuleId, Role> {
    let paths: Table<ModuleId, _> = trace.modules.iter().map(|it| components(&it.path)).collect();
    let (sources, callers) = (Sources::new(trace, programs), callers(trace, programs));
    let is_interpreter =
        |path: &[&str]| path.last().is_some_and(|it| script_runners(stem(it)).is_some());
    let role = |(id, path): (ModuleId, &Vec<&str>)| {
        if is_runtime_module(file_name(&trace.modules[id].path)) {
            return Role::Runtime;
        } else if programs.modules[id].is_executable {
            return if is_interpreter(path) { Role::Dependency } else { Role::Own };
        }
        let mut executables = programs.executables.iter();
        let lacks_lines = trace.debug_info[id].is_some_and(|it| it < DebugInfo::Lines);
        let is_installed = installed::is_managed(path)
            || sources.by_conda.contains(&id)
            || (lacks_lines && installed::is_versioned_in_prefix(path))
            || executables.clone().any(|it| installed::comes_with_interpreter(path, it))
            || package_of(&trace.modules[id].path).is_some_and(|package| {
                !executables.clone().any(|it| it.starts_with(&package.root))
            });
        let belongs_to = |executable: &[&str]| {
            installed::belongs_to(path, executable) && !(has_scripts && is_interpreter(executable))
        };
        // An executable that only hands over to a library is no more than its launcher.
        let launches = |executable: ModuleId| {
            programs.modules[executable].locations <= 1
                && installed::is_in_bin(&paths[executable])
                && trace.debug_info[executable] < Some(DebugInfo::Lines)
                && !is_interpreter(&paths[executable])
        };
        let is_claimed = match callers.get(&id) {
            Some(callers) => (callers.iter())
                .all(|(&it, &directly)| belongs_to(&paths[it]) || (directly && launches(it))),
            None => executables.any(|it| belongs_to(it)),
        };
        let is_own = !is_installed || is_claimed || sources.beside_main.contains(&id);
        if is_own { Role::Own } else { Role::Dependency }
    };
    paths.entries().map(role).collect()
}

fn module_at(trace: &Trace, location: LocationId) -> Option<ModuleId> {
    let Location::Code { module, .. } = trace.locations[location] else { return None };
    Some(module)
}

/// For each library, the executables further out in its stacks, and whether they call it directly.
fn callers(trace: &Trace, programs: &Programs) -> HashMap<ModuleId, HashMap<ModuleId, bool>> {
    let mut callers = HashMap::<_, HashMap<_, bool>>::new();
    let _: Table<StackId, _> = trace.fold_stacks((None, None), |(executable, caller), location| {
        let module = module_at(trace, location);
        let is_executable = module.is_some_and(|it| programs.modules[it].is_executable);
        if let Some((module, outer)) = module.zip(executable).filter(|_| module != caller) {
            *callers.entry(module).or_default().entry(outer).or_default() |= caller == executable;
        }
        (if is_executable { module } else { executable }, module)
    });
    callers
}

/// The libraries whose debug info tells where they were built.
#[derive(Default)]
struct Sources {
    by_conda: HashSet<ModuleId>,
    /// In the same project as a `main`.
    beside_main: HashSet<ModuleId>,
}

impl Sources {
    fn new(trace: &Trace, programs: &Programs) -> Self {
        let projects = programs.main_files.iter().filter_map(|file| {
            let folders = file.split_last()?.1;
            Some(&folders[..=folders.iter().rposition(|it| !MAIN_FOLDERS.contains(it))?])
        });
        let projects: Vec<_> = projects.collect();
        let (mut sources, mut seen) = (Self::default(), HashSet::new());
        for (location, symbols) in trace.symbols.entries() {
            // An inlined function may be from anybody's header.
            if let Some(symbol) = symbols.as_ref().and_then(|it| it.last())
                && let Some(module) = module_at(trace, location)
                && let Some(file) = symbol.source(&trace.strings)
                && seen.insert((module, symbol.file))
            {
                let path = components(file);
                // Distributions give every package's files the same relative paths.
                if file.starts_with('/') && projects.iter().any(|it| path.starts_with(it)) {
                    sources.beside_main.insert(module);
                }
                if installed::is_built_by_conda(file) {
                    sources.by_conda.insert(module);
                }
            }
        }
        sources
    }
}
