//! Finds the program's functions that allocate or free without calling an entry point, because a
//! compiler has inlined one or cloned it for them.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;
use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, OpKind, Register};
use itertools::Itertools;

use super::entries::{Entries, Entry, OWN};
use super::flow::{Callee, Flow};
use super::references::{Reference, uses_of};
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
            !inside.contains(&symbol.range.start)
                && !(symbol.is_cold_part()
                    && starts(&symbol.name).iter().any(|it| inside.contains(it)))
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
    let uses = uses_of(binary, &written.iter().flat_map(|it| it.1.iter().copied()).collect());
    for (_, uses) in &uses.iter().chunk_by(|it| it.function.map(|it| it.range.start)) {
        let uses = uses.collect_vec();
        let inlined = written.iter().find(|it| does_the_same(&it.1, &uses));
        if let (Some(user), Some((entry, _))) = (uses[0].function, inlined)
            && is_outside(flow, user)
        {
            let cause = format!("{} seems to have {} inlined", name(user), name(entry.symbol));
            return Some(Bypass { allocator: OWN, cause });
        }
    }
    None
}

pub fn name(symbol: &RawSymbol) -> String {
    if symbol.name.is_empty() {
        "a function".into()
    } else {
        demangle(&symbol.name).unwrap_or_else(|| symbol.name.clone())
    }
}

/// Whether the instruction reads its operand in memory, and whether it writes it.
fn access(instruction: &Instruction) -> (bool, bool) {
    let operand = instruction.op_kinds().position(|it| it == OpKind::Memory);
    match operand.map(|it| InstructionInfoFactory::new().info(instruction).op_access(it as u32)) {
        Some(OpAccess::Read | OpAccess::CondRead) => (true, false),
        Some(OpAccess::Write | OpAccess::CondWrite) => (false, true),
        Some(OpAccess::ReadWrite | OpAccess::ReadCondWrite) => (true, true),
        _ => (false, false),
    }
}

fn written_variables(flow: &mut Flow, entry: &Entry) -> BTreeSet<u64> {
    let body = flow.body(entry.symbol.range.start);
    let named =
        body.values().map(|it| &it.instruction).filter(|it| it.memory_base() == Register::RIP);
    named.filter(|it| access(it).1).map(Instruction::ip_rel_memory_address).collect()
}

/// Whether a function with these `uses` updates most of the `variables` that an entry point writes.
/// One that sets the allocator up only writes them, and one for statistics only reads most.
fn does_the_same(variables: &BTreeSet<u64>, uses: &[&Reference]) -> bool {
    let accesses = |variable: u64| {
        uses.iter().filter(move |it| it.target == variable).map(|it| access(&it.instruction))
    };
    let written = variables.iter().filter(|&&it| accesses(it).any(|it| it.1)).collect_vec();
    2 * written.len() > variables.len() && written.iter().any(|&&it| accesses(it).any(|it| it.0))
}
