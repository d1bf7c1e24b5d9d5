//! The code of an executable's `malloc` that may run with one of its locks held. A thread that is
//! taken from there to load our library would wait for itself.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::entries::{Entries, OWN};
use super::flow::{Callee, Flow, Step};
use super::references::branches_to;
use super::variables::{self, is_atomic};
use crate::allocators::entry_points::standard::CONTROLS;

/// A function with no more instructions that takes a lock may leave it to its caller.
const SHORT_HELPER: usize = 32;

pub fn malloc_code(flow: &mut Flow, entries: &Entries) -> Vec<Range<u64>> {
    let is_named = |name: &str| {
        CONTROLS.iter().any(|it| name.contains(it))
            || entries.known.iter().any(|it| (it.0.is_own)(name))
    };
    let named = flow.binary.functions().iter().filter(|it| is_named(&it.name));
    let roots = entries.whole.keys().copied().chain(named.map(|it| it.range.start));
    let functions = Vec::from_iter(flow.reachable(roots, true));
    let mut code = functions.iter().flat_map(|&it| flow.extent(it)).collect_vec();
    if entries.whole.values().any(|it| it.allocator == OWN) {
        code.extend(sharing_locks(flow, entries, &functions));
    }
    code
}

/// For an allocator whose names we don't know: the other code that takes a lock of its `functions`.
fn sharing_locks(flow: &mut Flow, entries: &Entries, functions: &[u64]) -> Vec<Range<u64>> {
    let binary = flow.binary;
    let (mut locks, mut helpers) = (Vec::new(), BTreeSet::new());
    for &function in functions {
        let body = flow.body(function);
        let all = variables::accesses(binary, body.values().map(|it| it.instruction));
        let possible = all.into_iter().filter(|it| it.is_atomic || !(it.reads || it.writes));
        let possible = possible.filter(|it| binary.variable_around(it.place.start).is_some());
        let possible = possible.map(|it| it.place).collect_vec();
        if !possible.is_empty() && may_lock(flow, function, 2) {
            locks.extend(possible);
            if body.len() <= SHORT_HELPER && !entries.whole.contains_key(&function) {
                helpers.insert(function);
            }
        }
    }
    let users = variables::users(binary, locks.iter().cloned())
        .filter(|(_, all)| all.iter().cartesian_product(&locks).any(|(it, lock)| it.touches(lock)))
        .map(|it| it.0)
        .filter(|it| may_lock(flow, it.range.start, 2));
    let callers = branches_to(binary, &helpers).into_iter().filter_map(|it| it.function);
    users.chain(callers).map(|it| it.range.clone()).collect()
}

/// Whether it has an atomic instruction or calls an import that locks, within `depth` further calls.
fn may_lock(flow: &mut Flow, function: u64, depth: usize) -> bool {
    flow.body(function).values().any(|Step { instruction, callee, .. }| match *callee {
        Some(Callee::Slot(slot)) => flow
            .binary
            .import_at(slot)
            .is_some_and(|name| name.ends_with("lock") || name.starts_with("sem_")),
        Some(Callee::Function(callee)) => depth > 0 && may_lock(flow, callee, depth - 1),
        _ => is_atomic(instruction),
    })
}
