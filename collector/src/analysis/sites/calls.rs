//! Frames as people read them: one [`Call`] for each source line, inlined functions included.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::roles;
use crate::analysis::Role;
use crate::system::files::file_name;
use crate::trace::{Location, LocationId, ModuleId, StackId, StringId, Symbol, Table, Trace, ids};

ids! {
    CallId;
    /// A function of one module. Code without a name counts as one function for each address.
    FunctionId;
}

/// A line that calls, or an address where lines are unknown.
#[derive(Debug)]
pub struct Call<'t> {
    /// `module+0xoffset` if it has no name.
    pub function: Cow<'t, str>,
    /// `None` if it has no name.
    pub mangled: Option<&'t str>,
    pub function_id: FunctionId,
    pub file: Option<&'t str>,
    pub line: Option<u32>,
    pub module: Option<ModuleId>,
    /// The first location that has this call.
    pub location: LocationId,
    pub role: Role,
}

pub struct Calls<'t> {
    pub(super) trace: &'t Trace,
    pub all: Table<CallId, Call<'t>>,
    by_location: Table<LocationId, Vec<CallId>>,
}

impl<'t> Calls<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let namer = Namer::new(trace);
        let mut calls = Table::default();
        let mut functions = HashMap::new();
        let mut known = HashMap::new();
        let mut intern = |location: LocationId, symbol: Option<&Symbol>| {
            // Where the name or the line is unknown, the location tells calls apart instead.
            let function =
                symbol.map(|it| (module_of(trace, location), it.function)).ok_or(location);
            let place =
                symbol.filter(|it| it.line != 0).map(|it| (it.file, it.line)).ok_or(location);
            *known.entry((function, place)).or_insert_with(|| {
                let next = FunctionId(functions.len() as u32);
                calls.push(namer.call(location, symbol, *functions.entry(function).or_insert(next)))
            })
        };
        let by_location = (trace.symbols.entries())
            .map(|(location, symbols)| match symbols.as_deref() {
                None | Some([]) => vec![intern(location, None)],
                Some(symbols) => symbols.iter().map(|it| intern(location, Some(it))).collect(),
            })
            .collect();
        Self { trace, all: calls, by_location }
    }

    /// Innermost first, and never empty.
    pub fn at(&self, location: LocationId) -> &[CallId] {
        &self.by_location[location]
    }

    /// The calls of a stack, innermost first.
    pub fn stack(&self, stack: StackId) -> impl Iterator<Item = CallId> {
        self.trace.stack(stack).flat_map(|location| self.at(location).iter().copied())
    }

    /// For each stack, whether any of its calls passes `test`.
    pub fn stacks_with(&self, test: impl FnMut(&Call) -> bool) -> Table<StackId, bool> {
        let calls: Table<CallId, bool> = self.all.iter().map(test).collect();
        let locations: Table<LocationId, bool> =
            self.by_location.iter().map(|ids| ids.iter().any(|&id| calls[id])).collect();
        self.trace.fold_stacks(false, |outer, location| outer || locations[location])
    }
}

impl<'t> std::ops::Index<CallId> for Calls<'t> {
    type Output = Call<'t>;

    fn index(&self, id: CallId) -> &Call<'t> {
        &self.all[id]
    }
}

fn module_of(trace: &Trace, location: LocationId) -> Option<ModuleId> {
    match trace.locations[location] {
        Location::Code { module, .. } => Some(module),
        Location::Generated { .. } | Location::Pseudo(_) => None,
    }
}

/// What a string would say about its code as a function, a symbol or a file. It is tested only once.
#[derive(Clone, Copy)]
struct NameFlags {
    runtime_function: bool,
    rust_runtime_function: bool,
    wrapper: bool,
    rust_symbol: bool,
    runtime_file: bool,
}

struct Namer<'t> {
    trace: &'t Trace,
    strings: Table<StringId, NameFlags>,
    in_runtime: Table<ModuleId, bool>,
    /// Whether the trace has a Rust program, whose C `main` the compiler writes.
    has_rust_main: bool,
}

impl<'t> Namer<'t> {
    fn new(trace: &'t Trace) -> Self {
        let strings = trace.strings.iter().map(|text| NameFlags {
            runtime_function: roles::is_runtime_function(text),
            rust_runtime_function: roles::is_rust_runtime_function(text),
            wrapper: roles::is_wrapper(text),
            rust_symbol: roles::is_rust_symbol(text),
            runtime_file: roles::is_runtime_file(text),
        });
        let in_runtime =
            trace.modules.iter().map(|module| roles::is_runtime_module(file_name(&module.path)));
        let has_rust_main =
            trace.strings.iter().any(|text| text.starts_with("std::rt::lang_start"));
        Self { trace, strings: strings.collect(), in_runtime: in_runtime.collect(), has_rust_main }
    }

    fn call(&self, id: LocationId, symbol: Option<&Symbol>, function: FunctionId) -> Call<'t> {
        let text = |id: StringId| self.trace.strings[id].as_str();
        let module = module_of(self.trace, id);
        let location = self.trace.locations[id];
        let name = match symbol {
            Some(symbol) => text(symbol.function).into(),
            None => self.trace.label(location).into(),
        };
        let role = match location {
            Location::Pseudo(_) => Role::Marker,
            _ if module.is_some_and(|module| self.in_runtime[module]) => Role::Runtime,
            _ => symbol.map_or(Role::Own, |symbol| self.role(symbol)),
        };
        Call {
            function: name,
            mangled: symbol.map(|symbol| text(symbol.mangled)),
            function_id: function,
            file: symbol.and_then(|symbol| symbol.file).map(text),
            line: symbol.map(|symbol| symbol.line).filter(|&line| line != 0),
            module,
            location: id,
            role,
        }
    }

    fn role(&self, symbol: &Symbol) -> Role {
        let name = self.strings[symbol.function];
        let is_generated_main =
            self.has_rust_main && symbol.line == 0 && self.trace.strings[symbol.function] == "main";
        if name.runtime_function
            || is_generated_main
            || (name.rust_runtime_function && self.strings[symbol.mangled].rust_symbol)
            || symbol.file.is_some_and(|file| self.strings[file].runtime_file)
        {
            Role::Runtime
        } else if name.wrapper {
            Role::Wrapper
        } else {
            Role::Own
        }
    }
}
