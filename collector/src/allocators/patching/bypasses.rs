//! Finds the program's functions that allocate or free without calling an entry point, because a
//! compiler has inlined one or cloned it for them.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashSet;
use heaptrace_shared::patch::form;
use itertools::Itertools;

use super::entries::{Entries, Entry, OWN};
use super::flow::{Callee, Flow};
use super::references::{Reference, branches_to};
use super::variables::{self, Access};
use crate::allocators::detect::unhooked_entry_point;
use crate::allocators::entry_points::standard;
use crate::symbols::{RawSymbol, demangle};

/// A way past the hooks.
#[derive(Clone)]
pub struct Bypass {
    pub allocator: &'static str,
    /// Completes "it has the allocator linked in, but ...".
    pub cause: String,
}

/// The functions that only the allocator itself may call, by address, each with what a call of it
/// means.
pub fn inner_functions(flow: &mut Flow, entries: &Entries) -> BTreeMap<u64, Bypass> {
    let (binary, mut inner) = (flow.binary, BTreeMap::new());
    let mut add = |symbol: &RawSymbol, allocator, what: &str| {
        let cause = format!("{}{}, {what}", symbol.name, symbol.suffix);
        if !entries.whole.contains_key(&symbol.range.start) && !symbol.is_cold_part() {
            inner.entry(symbol.range.start).or_insert(Bypass { allocator, cause });
        }
    };
    for clone in &entries.clones {
        add(
            clone.symbol,
            clone.allocator,
            "a copy that the compiler has made with other arguments",
        );
    }
    for (interface, symbol) in
        entries.known.iter().map(|it| it.0).cartesian_product(binary.functions())
    {
        let is_exported = || binary.dynamic.exports.contains(&symbol.name);
        if (interface.is_slow_path)(&symbol.name) {
            add(symbol, interface.name, "as it does where an entry point is inlined");
        } else if is_exported() && unhooked_entry_point(&symbol.name) == Some(interface.name) {
            add(symbol, interface.name, "which heaptrace does not know");
        }
    }
    // An entry point that only passes its call on is the first to be inlined.
    for entry in entries.whole.values().filter(|it| it.allocator == OWN) {
        let body = flow.body(entry.symbol.range.start);
        let callees = body.values().filter_map(|step| match step.callee? {
            Callee::Function(address) => binary.function_around(address),
            _ => None,
        });
        if let Ok(callee) = callees.unique_by(|it| it.range.start).exactly_one()
            && flow.always_calls(entry.symbol.range.start, &|it| {
                it == Callee::Function(callee.range.start)
            })
        {
            add(callee, OWN, &format!("which does the work of {}", name(entry.symbol)));
        }
    }
    inner
}

/// `references` has the calls of the `inner` functions.
pub fn find(
    flow: &mut Flow,
    entries: &Entries,
    inner: &BTreeMap<u64, Bypass>,
    references: &[Reference],
) -> Option<Bypass> {
    let binary = flow.binary;
    let is_named = |symbol: &RawSymbol| {
        standard::signature(&symbol.name).is_some()
            || entries.known.iter().any(|it| (it.0.is_own)(&symbol.name))
    };
    // Few modules have a function that is in doubt, so the allocator's code is followed only then.
    let mut inside = None::<HashSet<u64>>;
    let mut is_outside = |flow: &mut Flow, symbol: &RawSymbol| {
        let starts = |name: &str| {
            binary
                .functions()
                .iter()
                .filter(move |it| it.name == name)
                .map(|it| it.range.start)
                .collect_vec()
        };
        let named = || binary.functions().iter().filter(|it| is_named(it)).map(|it| it.range.start);
        let roots = || named().chain(entries.whole.keys().copied());
        !is_named(symbol) && {
            let inside = inside.get_or_insert_with(|| flow.reachable(roots(), false));
            // A cold part goes by its function's name.
            let wholes = if symbol.is_cold_part() { starts(&symbol.name) } else { Vec::new() };
            !wholes.iter().chain([&symbol.range.start]).any(|it| inside.contains(it))
        }
    };
    for reference in references {
        if let (Some(caller), Some(Bypass { allocator, cause })) =
            (reference.function, inner.get(&reference.target))
            && is_outside(flow, caller)
        {
            return Some(Bypass { allocator, cause: format!("{} calls {cause}", name(caller)) });
        }
    }
    let own = entries.whole.values().filter(|it| it.allocator == OWN);
    let written = own.map(|entry| (entry, written_variables(flow, entry))).collect_vec();
    let places = written.iter().flat_map(|it| it.1.iter().cloned());
    for (user, accesses) in variables::users(binary, places) {
        if let Some((entry, _)) = written.iter().find(|it| does_the_same(&it.1, &accesses))
            && is_outside(flow, user)
        {
            let cause = format!("{} seems to have {} inlined", name(user), name(entry.symbol));
            return Some(Bypass { allocator: OWN, cause });
        }
    }
    None
}

/// Whether the program calls a function that an allocator without a name calls to allocate. It may then
/// have blocks in that allocator's memory that are not recorded.
pub fn shares_inner_functions(flow: &mut Flow, entries: &Entries) -> bool {
    let binary = flow.binary;
    let own = || entries.whole.iter().filter(|it| it.1.allocator == OWN);
    let inside = flow.reachable(own().map(|it| *it.0), false);
    let allocating = own().filter(|it| it.1.signature.form == form::ALLOCATE);
    let inner = flow.reachable(allocating.map(|it| *it.0), false).into_iter();
    let is_of_runtime = |name: &str| name.starts_with("__") || name.starts_with("_ZSt");
    let inner = inner.filter(|it| {
        !entries.whole.contains_key(it)
            && binary.function_around(*it).is_some_and(|it| !is_of_runtime(&it.name))
    });
    let callers = branches_to(binary, &inner.collect()).into_iter().filter_map(|it| it.function);
    callers.into_iter().any(|it| !inside.contains(&it.range.start) && !it.is_cold_part())
}

pub fn name(symbol: &RawSymbol) -> String {
    if symbol.name.is_empty() {
        "a function".into()
    } else {
        demangle(&symbol.name).unwrap_or_else(|| symbol.name.clone())
    }
}

fn written_variables(flow: &mut Flow, entry: &Entry) -> Vec<Range<u64>> {
    let body = flow.body(entry.symbol.range.start);
    let all = variables::accesses(flow.binary, body.values().map(|it| it.instruction));
    all.into_iter().filter(|it| it.writes).map(|it| it.place).unique().collect()
}

/// Whether a function with these `accesses` updates most of the `variables` that an entry point
/// writes. One that sets the allocator up only writes them, and one for statistics only reads most.
fn does_the_same(variables: &[Range<u64>], accesses: &[Access]) -> bool {
    let of = |variable| accesses.iter().filter(move |it| it.touches(variable));
    let written = variables.iter().filter(|it| of(it).any(|it| it.writes)).collect_vec();
    2 * written.len() > variables.len() && written.iter().any(|it| of(it).any(|it| it.reads))
}
