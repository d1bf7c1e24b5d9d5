//! Frames as people read them: one [`Call`] for each source line, inlined functions included.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::provenance::Provenance;
use crate::analysis::Role;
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
    /// A crate, a library, a vendored folder, or else its module's name.
    pub package: Cow<'t, str>,
    /// It is named like an allocator or is a part of one, and so is always a helper.
    pub is_wrapper: bool,
    /// The user has asked for it as a site, so it is never a helper.
    pub is_pinned: bool,
    /// An interpreter runs its scripts through it.
    pub runs_script: bool,
}

pub struct Calls<'t> {
    pub(super) trace: &'t Trace,
    pub all: Table<CallId, Call<'t>>,
    by_location: Table<LocationId, Vec<CallId>>,
}

impl<'t> Calls<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut provenance = Provenance::new(trace);
        let mut calls = Table::default();
        let mut functions = HashMap::new();
        let mut known = HashMap::new();
        let mut intern = |location: LocationId, symbol: Option<&Symbol>| {
            // Where the name or the line is unknown, the location tells calls apart instead.
            let function =
                symbol.map(|it| (module_of(trace, location), it.function)).ok_or(location);
            // A runtime compiles a function several times, so those addresses mean nothing.
            let is_generated = module_of(trace, location).is_none();
            let place = symbol
                .filter(|it| it.line != 0 || is_generated)
                .map(|it| (it.file, it.line))
                .ok_or(location);
            *known.entry((function, place)).or_insert_with(|| {
                let next = FunctionId(functions.len() as u32);
                let function = *functions.entry(function).or_insert(next);
                calls.push(name(trace, &mut provenance, location, symbol, function))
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
        self.stacks_through(&self.all.iter().map(test).collect())
    }

    pub fn stacks_through(&self, calls: &Table<CallId, bool>) -> Table<StackId, bool> {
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

fn name<'t>(
    trace: &'t Trace,
    provenance: &mut Provenance<'t>,
    location: LocationId,
    symbol: Option<&Symbol>,
    function_id: FunctionId,
) -> Call<'t> {
    let text = |id: StringId| trace.strings[id].as_str();
    let function: Cow<str> = match symbol {
        Some(symbol) => text(symbol.function).into(),
        None => trace.label(trace.locations[location]).into(),
    };
    let ((role, package), module) = (provenance.of(location, symbol), module_of(trace, location));
    Call {
        mangled: symbol.map(|symbol| text(symbol.mangled)),
        function_id,
        file: symbol.and_then(|symbol| symbol.source(&trace.strings)),
        line: symbol.map(|symbol| symbol.line).filter(|&line| line != 0),
        module,
        location,
        role,
        package,
        is_wrapper: false,
        is_pinned: false,
        runs_script: provenance.runs_script(&function),
        function,
    }
}
