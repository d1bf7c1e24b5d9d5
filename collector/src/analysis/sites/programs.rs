//! What a trace shows of its executables: which modules they are, and where their `main` is.

use hashbrown::HashSet;

use super::installed::stem;
use super::scripts::script_runners;
use crate::symbols::{components, is_rust_symbol};
use crate::system::files::file_name;
use crate::trace::{Location, LocationId, ModuleId, StackId, Table, Trace};

/// The most executables and `main` functions that a file or a library is compared with.
pub const MOST: usize = 64;

#[derive(Clone, Default)]
pub struct Code {
    pub is_executable: bool,
    /// How many of its addresses are in stacks, the entry point aside.
    pub locations: usize,
    pub main_has_lines: bool,
    has_main: bool,
    has_rust: bool,
    has_rust_main: bool,
}

impl Code {
    /// A stack need not reach `main`, as after an attach to a program that works on other threads.
    pub fn is_rust_program(&self) -> bool {
        self.is_executable && (self.has_rust_main || (self.has_rust && !self.has_main))
    }
}

#[derive(Default)]
pub struct Programs<'t> {
    pub modules: Table<ModuleId, Code>,
    /// The paths of the executables and of the source files with a `main`, as components.
    pub executables: Vec<Vec<&'t str>>,
    pub main_files: Vec<Vec<&'t str>>,
    /// The names of the executables, and of the crates with a `main`.
    pub names: Vec<&'t str>,
    /// Where `_start` calls the C library. A stripped executable has no name for it.
    pub entry_points: HashSet<LocationId>,
    /// Empty unless one of the executables is an interpreter.
    pub script_runners: HashSet<&'static str>,
}

impl<'t> Programs<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut all = Self { entry_points: entry_points(trace), ..Self::default() };
        let mut paths = Vec::from_iter(trace.processes.iter().map(|it| it.executable.as_str()));
        for module in trace.modules.iter() {
            let name = file_name(&module.path);
            let is_executable = !name.contains(".so") && !name.ends_with(".node");
            all.modules.push(Code { is_executable, ..Code::default() });
            paths.extend(is_executable.then_some(module.path.as_str()));
        }
        let mut seen = HashSet::new();
        for path in paths.into_iter().filter(|&it| seen.insert(it)) {
            all.script_runners.extend(script_runners(stem(file_name(path))).unwrap_or_default());
            add(&mut all.executables, components(path));
            add(&mut all.names, file_name(path));
        }
        for (id, location) in trace.locations.entries() {
            let Location::Code { module, .. } = *location else { continue };
            let code = &mut all.modules[module];
            code.locations += usize::from(!all.entry_points.contains(&id));
            for symbol in trace.symbols[id].iter().flatten().filter(|_| code.is_executable) {
                let name = trace.strings[symbol.function].as_str();
                let is_rust = is_rust_symbol(&trace.strings[symbol.mangled]);
                let of_crate =
                    name.strip_suffix("::main").filter(|it| is_rust && !it.contains(':'));
                code.has_rust |= is_rust;
                code.has_rust_main |= of_crate.is_some() || name.starts_with("std::rt::lang_start");
                if name == "main" || of_crate.is_some() {
                    code.has_main = true;
                    code.main_has_lines |= symbol.line != 0;
                    of_crate.into_iter().for_each(|name| add(&mut all.names, name));
                    if let Some(file) = symbol.source(&trace.strings) {
                        add(&mut all.main_files, components(file));
                    }
                }
            }
        }
        all
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.len() < MOST && !list.contains(&item) {
        list.push(item);
    }
}

fn entry_points(trace: &Trace) -> HashSet<LocationId> {
    let starts_main = |location: LocationId| {
        let outermost = trace.symbols[location].as_ref().and_then(|it| it.last());
        outermost.is_some_and(|it| trace.strings[it.function].starts_with("__libc_start_main"))
    };
    let pairs = trace.frames.iter().filter(|it| it.parent != StackId::ROOT);
    let pairs = pairs.map(|frame| (trace.frames[frame.parent], frame.location));
    let entries = pairs.filter(|(caller, at)| caller.parent == StackId::ROOT && starts_main(*at));
    entries.map(|(caller, _)| caller.location).collect()
}
