//! Finds the functions that only pass a request on to an allocator. They are never sites.

use std::sync::LazyLock;

use hashbrown::HashMap;
use itertools::Itertools;
use regex::Regex;

use super::calls::{Call, CallId, Calls};
use super::roles::Role;
use crate::trace::StackId;

/// How many levels of callees below a named wrapper can be a part of it.
const MAX_INNER: usize = 3;

pub fn mark(calls: &mut Calls) {
    mark_where(calls, |call| may_wrap(call) && is_named_wrapper(&call.function));
    mark_inner(calls);
}

fn mark_where(calls: &mut Calls, test: impl Fn(&Call) -> bool) {
    for id in Vec::from_iter(calls.all.entries().filter(|it| test(it.1)).map(|it| it.0)) {
        calls.all[id].is_wrapper = true;
    }
}

fn may_wrap(call: &Call) -> bool {
    call.mangled.is_some() && call.module.is_some() && call.role != Role::Runtime
}

/// Whether it is named like an allocator: `xmalloc`, `ngx_palloc`, `g_strdup`.
fn is_named_wrapper(name: &str) -> bool {
    static WRAPPER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x-u) (?:
            (?i: malloc | calloc | realloc | zalloc | palloc | xalloc | memalign | strn?dup | memdup )
            (?i: _?(?: [0-9]+ | n | usable | internal | array | zero | zeroed | aligned | raw | impl
                     | or_die | checked | nofail | size | no_tcache | flags | ex | extended | safe
                     | block | large | small | huge | with_[a-z]+ ) )* _?
            | (?: ^ | _ | :: ) (?: alloc | allocate | alloc_zeroed )
            | [a-z_:] Alloc (?: ate )?
            | operator\ new (?: \[\] )?
        ) (?: \. [a-z0-9.]+ )? $";
        Regex::new(pattern).expect("the pattern is valid")
    });
    if is_derived_clone(name) {
        return true;
    }
    let plain = if name.ends_with('>') { name.split('<').next().unwrap_or(name) } else { name };
    // Most names fail this, which spares short runs from compiling the pattern.
    ["lloc", "dup", "Dup", "align", "operator new"].iter().any(|part| plain.contains(part))
        && WRAPPER.is_match(plain)
}

/// Marks the functions that no one but wrappers calls, if they are a wrapper's slow path or the
/// allocator that the application has given to a dependency.
fn mark_inner(calls: &mut Calls) {
    let is_part_of = |callee: &Call, caller: &Call| {
        let is_callback = callee.role == Role::Own && caller.role == Role::Dependency;
        caller.is_wrapper
            && !is_derived_clone(&caller.function)
            && (is_callback || callee.function.contains("lloc"))
    };
    for _ in 0..MAX_INNER {
        let mut is_inner = HashMap::new();
        for (callee, caller) in pairs(calls).map(|it| (&calls[it.0], &calls[it.1])) {
            if may_wrap(callee) && !callee.is_wrapper {
                let so_far = is_inner.entry(callee.function_id).or_insert(true);
                *so_far = *so_far && is_part_of(callee, caller);
            }
        }
        is_inner.retain(|_, it| *it);
        if is_inner.is_empty() {
            break;
        }
        mark_where(calls, |call| is_inner.contains_key(&call.function_id));
    }
}

/// Each call with each of its callers.
fn pairs<'a>(calls: &'a Calls) -> impl Iterator<Item = (CallId, CallId)> + 'a {
    let trace = calls.trace;
    let inlined =
        trace.locations.entries().flat_map(|it| calls.at(it.0).iter().copied().tuple_windows());
    let called = trace.frames.iter().filter(|it| it.parent != StackId::ROOT).filter_map(|frame| {
        Some((*calls.at(frame.location).last()?, calls.at(trace.frames[frame.parent].location)[0]))
    });
    inlined.chain(called)
}

/// A derived `clone` points at the type's definition, and the caller decided to copy.
fn is_derived_clone(name: &str) -> bool {
    name.ends_with(" as core::clone::Clone>::clone")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_are_known_by_the_end_of_their_name() {
        let wrappers = "xmalloc ztrymalloc_usable g_malloc0 g_strdup ngx_palloc sqlite3Malloc \
            PyMem_RawRealloc Arena::allocate pool_alloc xcalloc.constprop.0 Pool::allocate<int> \
            my_malloc_with_flags pool_palloc_block vm_realloc_";
        for name in wrappers.split(' ') {
            assert!(is_named_wrapper(name), "{name}");
        }
        assert!(is_named_wrapper("<app::Row as core::clone::Clone>::clone"));
        for name in ["allocate_session", "test_malloc_failure", "dedup", "dealloc", "main"] {
            assert!(!is_named_wrapper(name), "{name}");
        }
    }
}
