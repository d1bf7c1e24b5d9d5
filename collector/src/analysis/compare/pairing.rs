//! Finds which call of one build is which of another.
//!
//! A function is known by its name. Its lines may have moved, so within it calls are paired by
//! what they call, what they allocate and the order that they come in. Lambdas and closures are
//! numbered in the order of the source, so all those of a function are taken together.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use itertools::Itertools;
use regex::Regex;

use crate::analysis::replay::mean_size;
use crate::analysis::{Call, CallId, Profile};
use crate::system::files::file_name;
use crate::trace::{Amount, StackId, Table};

/// How many candidate pairs are weighed in one function, and in all. Beyond that, only calls that
/// have not moved are paired.
const FUNCTION_BUDGET: usize = 1_000_000;
const TOTAL_BUDGET: usize = 20_000_000;
/// Two calls that have less in common are different ones.
const LEAST_SCORE: u32 = 5;

/// The same number on both sides for paired calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SharedCall(usize);

/// What a call can be recognised by.
struct Features<'p> {
    id: CallId,
    /// With the numbers of its lambdas.
    function: &'p str,
    file: &'p str,
    /// The line, or else the address.
    position: u64,
    build_id: &'p [u8],
    /// A hash of the names of the functions that it calls.
    callees: u64,
    allocated: Amount,
}

pub fn pair(profiles: [&Profile; 2]) -> [Table<CallId, SharedCall>; 2] {
    let [old_count, new_count] = profiles.map(|profile| profile.calls.all.len());
    let old: Table<_, _> = (0..old_count).map(SharedCall).collect();
    if std::ptr::eq(profiles[0], profiles[1]) {
        return [old.clone(), old];
    }
    let mut new: Table<_, _> = (old_count..old_count + new_count).map(SharedCall).collect();
    let hasher = DefaultHashBuilder::default();
    let [old_functions, new_functions] = profiles.map(|profile| functions(profile, &hasher));
    let both = (old_functions.iter())
        .filter_map(|(name, old)| Some((old.len() * new_functions.get(name)?.len(), name)));
    let mut budget = TOTAL_BUDGET;
    for (cost, name) in both.sorted_unstable() {
        let (before, after) = (&old_functions[name], &new_functions[name]);
        let is_same_build =
            |(a, b): (&Features, &Features)| !a.build_id.is_empty() && a.build_id == b.build_id;
        let unchanged = before.iter().zip(after).all(is_same_build);
        let pairs = if unchanged || cost > budget.min(FUNCTION_BUDGET) {
            unmoved(before, after)
        } else {
            budget -= cost;
            most_alike(before, after)
        };
        for (before, after) in pairs {
            new[after] = old[before];
        }
    }
    [old, new]
}

fn unmoved(old: &[Features], new: &[Features]) -> Vec<(CallId, CallId)> {
    let mut places = old.iter().into_group_map_by(|it| (it.file, it.position));
    let pairs = new.iter().filter_map(|call| {
        let here = places.get_mut(&(call.file, call.position))?;
        // The instances of a template share their lines.
        let index = here.iter().position(|it| it.function == call.function);
        Some((here.swap_remove(index.or((here.len() == 1).then_some(0))?).id, call.id))
    });
    pairs.collect()
}

fn most_alike(old: &[Features], new: &[Features]) -> Vec<(CallId, CallId)> {
    let mut candidates = Vec::new();
    for (i, before) in old.iter().enumerate() {
        for (j, after) in new.iter().enumerate() {
            let order = match (i == j, old.len() - i == new.len() - j) {
                (true, true) => 4,
                (true, false) | (false, true) => 1,
                (false, false) => 0,
            };
            let score = order + likeness(before, after);
            if score >= LEAST_SCORE || old.len() + new.len() == 2 {
                let is_renumbered = before.function != after.function;
                candidates.push((Reverse(score), is_renumbered, i.abs_diff(j), i, j));
            }
        }
    }
    candidates.sort_unstable();
    let (mut old_taken, mut new_taken) = (vec![false; old.len()], vec![false; new.len()]);
    let mut pairs = Vec::new();
    for (.., i, j) in candidates {
        if !old_taken[i] && !new_taken[j] {
            (old_taken[i], new_taken[j]) = (true, true);
            pairs.push((old[i].id, new[j].id));
        }
    }
    pairs
}

fn likeness(a: &Features, b: &Features) -> u32 {
    let [size_a, size_b] = [a, b].map(|it| mean_size(it.allocated));
    let evidence = [
        (a.callees == b.callees, 8),
        (size_a == size_b, 3),
        (size_a.max(size_b) / 2 <= size_a.min(size_b), 1),
        (a.allocated == b.allocated, 2),
        (a.allocated.count == b.allocated.count, 1),
        (a.position == b.position, 1),
        (a.file == b.file, 2),
    ];
    evidence.iter().filter(|(holds, _)| *holds).map(|(_, weight)| weight).sum()
}

/// The calls of each function, in the order of its source.
fn functions<'p>(
    profile: &'p Profile,
    hasher: &DefaultHashBuilder,
) -> HashMap<String, Vec<Features<'p>>> {
    let (trace, calls) = (profile.trace, &profile.calls);
    let names: Table<CallId, String> = calls.all.iter().map(|it| name(profile, it)).collect();
    let hashes: Table<CallId, u64> = names.iter().map(|name| hasher.hash_one(name)).collect();

    let mut by_stack: Table<StackId, Amount> = trace.frames.iter().map(|_| Amount::ZERO).collect();
    for (id, origin) in trace.origins.entries() {
        by_stack[origin.stack] += trace.buckets.totals(id).born;
    }
    let mut by_location: Table<_, _> = trace.locations.iter().map(|_| Amount::ZERO).collect();
    let mut edges = HashSet::new();
    for (id, frame) in trace.frames.entries().skip(1).rev() {
        let amount = by_stack[id];
        by_stack[frame.parent] += amount;
        by_location[frame.location] += amount;
        if frame.parent != StackId::ROOT {
            let caller = calls.at(trace.frames[frame.parent].location)[0];
            edges.extend(calls.at(frame.location).last().map(|&it| (caller, hashes[it])));
        }
    }
    let mut allocated: Table<CallId, Amount> = names.iter().map(|_| Amount::ZERO).collect();
    for (location, &amount) in by_location.entries() {
        calls.at(location).iter().for_each(|&call| allocated[call] += amount);
        edges.extend(calls.at(location).windows(2).map(|pair| (pair[1], hashes[pair[0]])));
    }
    let mut callees: Table<CallId, u64> = names.iter().map(|_| 0).collect();
    edges.into_iter().for_each(|(caller, callee)| callees[caller] ^= callee);

    let mut functions: HashMap<String, Vec<Features>> = HashMap::new();
    for (id, call) in calls.all.entries() {
        let address = trace.locations[call.location].address();
        functions.entry_ref(&names[id][..]).or_default().push(Features {
            id,
            function: &call.function,
            file: call.file.map_or("", file_name),
            position: call.line.map_or(address, u64::from),
            build_id: call.module.map_or(&[], |module| &trace.modules[module].build_id),
            callees: callees[id],
            allocated: allocated[id],
        });
    }
    for calls in functions.values_mut() {
        calls.sort_by_key(|call| (call.file, call.position, call.function.len(), call.function));
    }
    functions
}

/// A function's name without what a rebuild changes. All of a module's unnamed code has one name.
fn name(profile: &Profile, call: &Call) -> String {
    let Some(module) = call.module.map(|id| &profile.trace.modules[id].path) else {
        return call.function.to_string();
    };
    let stem = file_name(module).split('.').next().unwrap_or_default();
    if call.mangled.is_none() {
        return if module.contains(".so") { format!("[{stem}]") } else { "[program]".into() };
    }
    // A Rust crate is named after its source file, and two versions may be `old.rs` and `new.rs`.
    let source = call.file.and_then(|file| file_name(file).strip_suffix(".rs"));
    let in_crate = call.function.split_once("::").filter(|&(root, _)| Some(root) == source);
    let function = in_crate.map_or(&*call.function, |(_, path)| path);
    // As in `$_1`, `{lambda()#1}`, `{closure#1}`, `{impl#1}`, `._anon_1` and `(lambda at a.cpp:1:2)`.
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\$_\d+|#\d+\}|\._anon_\d+|:\d+:\d+\)").expect("the pattern is valid")
    });
    NUMBER.replace_all(function, "#").into_owned()
}
