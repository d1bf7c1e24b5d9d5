//! Gives each function its role and its package, from its module, its source file and its name.

use std::borrow::Cow;

use hashbrown::{HashMap, HashSet};

use super::installed::{is_managed, is_namesake, is_of_package_manager};
use super::programs::Programs;
use super::roles::{self, Role};
use super::{libraries, scripts};
use crate::symbols::{components, crates_of, is_generated, is_rust_symbol, package_of};
use crate::system::files::file_name;
use crate::trace::{Location, LocationId, ModuleId, StringId, Symbol, Table, Trace};

const GENERATED: &str = "[generated]";

pub struct Provenance<'t> {
    trace: &'t Trace,
    programs: Programs<'t>,
    modules: Table<ModuleId, Role>,
    /// The prefixes of the installed libraries, whose `include` folders hold their headers.
    prefixes: HashSet<Vec<&'t str>>,
    /// The C++ namespaces of the installed libraries, whose templates are compiled into their users.
    namespaces: HashMap<&'t str, ModuleId>,
    /// What each source file says of its functions.
    files: HashMap<StringId, Option<(Role, &'t str)>>,
}

impl<'t> Provenance<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let programs = Programs::new(trace);
        let named = || {
            let symbols = trace.locations.iter().zip(trace.symbols.iter());
            symbols.filter_map(|(location, symbols)| Some((*location, symbols.as_ref()?.last()?)))
        };
        let has_scripts = named().any(|it| matches!(it.0, Location::Generated { .. }));
        let modules = libraries::roles(trace, &programs, has_scripts);
        let installed = trace.modules.entries().filter(|it| modules[it.0] == Role::Dependency);
        let prefixes = installed.filter_map(|(_, module)| match &components(&module.path)[..] {
            [prefix @ .., "lib" | "lib64", _] => Some(prefix.to_vec()),
            _ => None,
        });
        let namespaces = named().filter_map(|(location, symbol)| match location {
            Location::Code { module, .. } if modules[module] == Role::Dependency => {
                Some((namespace(&trace.strings[symbol.function])?, module))
            }
            _ => None,
        });
        let (prefixes, namespaces) = (prefixes.collect(), namespaces.collect());
        Self { trace, programs, modules, prefixes, namespaces, files: HashMap::new() }
    }

    /// Whether an interpreter that is one of the programs runs its scripts through this function.
    pub fn runs_script(&self, function: &str) -> bool {
        self.programs.script_runners.contains(function)
    }

    pub fn of(&mut self, id: LocationId, symbol: Option<&Symbol>) -> (Role, Cow<'t, str>) {
        let is_rust = symbol.is_some_and(|it| {
            is_rust_symbol(self.text(it.mangled))
                || it.file.is_some_and(|file| self.text(file).ends_with(".rs"))
        });
        let (role, package) = match (self.trace.locations[id], symbol) {
            (Location::Pseudo(pseudo), _) => (Role::Marker, pseudo.name()),
            (Location::Generated { .. }, _) => self.of_generated(symbol),
            (Location::Code { module, .. }, _) if self.programs.entry_points.contains(&id) => {
                (Role::Runtime, self.name(module))
            }
            (Location::Code { module, .. }, None) => (self.modules[module], self.name(module)),
            (Location::Code { module, .. }, Some(symbol)) => self.of_named(module, symbol, is_rust),
        };
        // A crate has `-` in its folder's name, and `_` in its functions'.
        let is_crate = is_rust && package.contains('-') && !package.contains('.');
        (role, if is_crate { package.replace('-', "_").into() } else { package.into() })
    }

    fn of_generated(&mut self, symbol: Option<&Symbol>) -> (Role, &'t str) {
        let is_interpreted = !self.programs.script_runners.is_empty();
        let Some(symbol) = symbol else {
            return (if is_interpreted { Role::Runtime } else { Role::Own }, GENERATED);
        };
        let file = symbol.source(&self.trace.strings);
        let package = file.filter(|it| it.contains("/node_modules/")).and_then(package_of);
        let has_jvm = self.runs_script("JavaCalls::call_helper");
        match package {
            Some(package) if !self.is_started(package.name) => (Role::Dependency, package.name),
            _ => scripts::classify(self.text(symbol.function), file, has_jvm),
        }
    }

    /// Whether the command line runs a script of this package, as it does for an installed tool.
    fn is_started(&self, package: &str) -> bool {
        let mut words = self.trace.start.command.iter().take(8).filter(|it| !it.starts_with('-'));
        words.any(|word| word.split('/').any(|part| part == package))
    }

    fn of_named(&mut self, module: ModuleId, symbol: &Symbol, is_rust: bool) -> (Role, &'t str) {
        let (name, code) = (self.text(symbol.function), self.programs.modules[module].clone());
        let of_crate = crates_of(name).next().filter(|_| is_rust);
        let of_file = symbol.file.and_then(|file| {
            let known = self.files.get(&file).copied();
            known.unwrap_or_else(|| {
                let found = self.of_file(self.text(file));
                self.files.insert(file, found);
                found
            })
        });
        let is_generated_main = code.is_rust_program() && symbol.line == 0 && name == "main";
        if self.modules[module] == Role::Runtime {
            return (Role::Runtime, self.name(module));
        } else if roles::is_runtime_function(name)
            || scripts::is_v8_stub(name)
            || is_generated_main
            || (is_rust_symbol(self.text(symbol.mangled)) && roles::is_rust_runtime_function(name))
            || of_file.is_some_and(|it| it.0 == Role::Runtime)
        {
            return (Role::Runtime, of_crate.unwrap_or("std"));
        } else if self.modules[module] == Role::Dependency {
            return (Role::Dependency, self.name(module));
        } else if let Some(found) = of_file {
            return found;
        } else if is_rust && roles::is_derived(name) {
            return (Role::Dependency, GENERATED);
        } else if symbol.file.is_some() {
            return (Role::Own, of_crate.unwrap_or(self.name(module)));
        }
        if let Some(&library) = namespace(name).and_then(|it| self.namespaces.get(it)) {
            (Role::Dependency, self.name(library))
        } else if code.main_has_lines || (code.is_rust_program() && !is_rust) {
            // It was built apart from the program, and linked in.
            (Role::Dependency, of_crate.unwrap_or("[static library]"))
        } else {
            (Role::Own, of_crate.unwrap_or(self.name(module)))
        }
    }

    /// `None` for the application's files.
    fn of_file(&self, file: &'t str) -> Option<(Role, &'t str)> {
        if roles::is_runtime_file(file) {
            return Some((Role::Runtime, "std"));
        } else if let Some(fetched) = file.strip_suffix('/') {
            return (!self.is_sibling(fetched)).then_some((Role::Dependency, fetched));
        }
        let (path, mains) = (components(file), &self.programs.main_files);
        // With `-ffile-prefix-map`, the project's own headers are in `./include` or `/include`.
        let is_installed = |at: usize| match file.starts_with('/') && at > 0 {
            true => is_managed(&path[..=at]) || self.prefixes.contains(&path[..at]),
            false => is_of_package_manager(&path[..=at]),
        };
        if let Some(at) = path.iter().rposition(|&it| it == "include")
            && is_installed(at)
            && !mains.iter().any(|main| main.starts_with(&path[..at]))
        {
            let name = path[at + 1..].iter().find(|it| !it.contains("-linux-"))?;
            return Some((Role::Dependency, name.split('.').next()?));
        }
        let package = package_of(file).filter(|package| {
            !mains.iter().any(|main| main.starts_with(&package.root))
                && !self.is_sibling(package.name)
        });
        let generated = (is_generated(file) && !mains.contains(&path)).then_some(GENERATED);
        Some((Role::Dependency, package.map(|it| it.name).or(generated)?))
    }

    /// Whether a package is named after the program. That counts only if the program may itself
    /// have been fetched, as by `cargo install`.
    fn is_sibling(&self, package: &str) -> bool {
        let Programs { names, main_files, .. } = &self.programs;
        names.iter().any(|program| is_namesake(program, package))
            && (main_files.is_empty()
                || main_files.iter().any(|it| package_of(&it.join("/")).is_some()))
    }

    fn text(&self, id: StringId) -> &'t str {
        &self.trace.strings[id]
    }

    fn name(&self, module: ModuleId) -> &'t str {
        file_name(&self.trace.modules[module].path)
    }
}

/// The outermost one. By convention it is in lower case, unlike a class.
fn namespace(function: &str) -> Option<&str> {
    let name = function.split_once("::")?.0;
    let is_plain =
        name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_');
    (is_plain && !["detail", "internal", "impl", "util", "utils"].contains(&name)).then_some(name)
}
