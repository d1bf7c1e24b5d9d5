//! Chooses where each form of C++'s `operator new` and `operator delete` passes its calls on to.
//!
//! Where the next definition is the C++ runtime's or the allocator's, it only wraps `malloc` and
//! `free`, so we call those ourselves and record the exact size asked for. A failure goes on to
//! the runtime, for the new-handler and `bad_alloc`. An operator that the program wrote is its own
//! code: it is called as it is, and we see what it takes from `malloc`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::next;
use super::object::{Object, objects};
use crate::sys::critical_section;

/// Calls a macro with each form's name, index and kind.
macro_rules! with_operators {
    ($then:ident) => {
        $then! {
            "_Znwm" 0 plain_new,
            "_Znam" 1 plain_new,
            "_ZnwmRKSt9nothrow_t" 2 nothrow_new,
            "_ZnamRKSt9nothrow_t" 3 nothrow_new,
            "_ZnwmSt11align_val_t" 4 aligned_new,
            "_ZnamSt11align_val_t" 5 aligned_new,
            "_ZnwmSt11align_val_tRKSt9nothrow_t" 6 aligned_new,
            "_ZnamSt11align_val_tRKSt9nothrow_t" 7 aligned_new,
            "_ZdlPv" 8 delete,
            "_ZdaPv" 9 delete,
            "_ZdlPvm" 10 delete,
            "_ZdaPvm" 11 delete,
            "_ZdlPvRKSt9nothrow_t" 12 delete,
            "_ZdaPvRKSt9nothrow_t" 13 delete,
            "_ZdlPvSt11align_val_t" 14 delete,
            "_ZdaPvSt11align_val_t" 15 delete,
            "_ZdlPvmSt11align_val_t" 16 delete,
            "_ZdaPvmSt11align_val_t" 17 delete,
            "_ZdlPvSt11align_val_tRKSt9nothrow_t" 18 delete,
            "_ZdaPvSt11align_val_tRKSt9nothrow_t" 19 delete,
        }
    };
}
pub(crate) use with_operators;

macro_rules! names {
    ($($name:literal $form:literal $kind:ident,)*) => { [$($name,)*] };
}
const NAMES: [&str; 20] = with_operators!(names);

/// For each form: [`DIRECT`], or the function to pass it on to. 0 until the library has started.
pub static ROUTES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];
/// The hook calls `malloc` or `free` itself.
pub const DIRECT: usize = 1;

fn is_runtime(object: &Object) -> bool {
    object.definition("_ZSt15get_new_handlerv").is_some() && object.definition("malloc").is_none()
}

pub fn choose_routes() {
    let allocator = next::allocator();
    let is_allocator = |object: &Object| allocator == Some(object);
    let definitions = NAMES.map(next::find);
    // The runtime's forms call each other, so one replaced form changes what they all do.
    let defines_any = |it: &Object| NAMES.iter().any(|name| it.definition(name).is_some());
    let replaced = next::bypassed()
        || (next::is_preloaded() && next::before_us().any(defines_any))
        || definitions.iter().flatten().any(|it| !is_allocator(it.0) && !is_runtime(it.0));
    let sanitized = next::has_sanitizer();
    for (route, definition) in ROUTES.iter().zip(definitions) {
        let own =
            definition.filter(|&(object, _)| sanitized || (replaced && !is_allocator(object)));
        route.store(own.map_or(DIRECT, |(_, address)| address), Relaxed);
    }
}

/// Where a `new` goes once `malloc` has failed. The runtime's form retries through our `malloc`, so
/// a block that it gets is still recorded. In a C program a plugin may have loaded it since the start.
#[cold]
pub fn failure_route(form: usize) -> usize {
    critical_section(|_| {
        let runtime =
            objects().filter(|it| is_runtime(it)).find_map(|it| it.definition(NAMES[form]));
        runtime.or_else(|| Some(next::find(NAMES[form])?.1)).unwrap_or(0)
    })
}
