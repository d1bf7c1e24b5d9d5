//! C++'s `operator new` and `operator delete`, in all their forms.
//!
//! Where the next definition is the C++ runtime's or the allocator's, it only wraps `malloc` and
//! `free`, so we call those ourselves and record the exact size asked for. A failure goes on to
//! the runtime, for the new-handler and `bad_alloc`. An operator that the program wrote is its own
//! code: it is called as it is, and we see what it takes from `malloc`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Detour;
use super::malloc::{allocate, release};
use crate::arch::Caller;
use crate::exclusive::exclusive;
use crate::loader::next::{self, call_next};
use crate::loader::{Object, objects};
use crate::process;

macro_rules! operators {
    (
        plain: $($plain:literal $plain_form:literal,)*
        new: $($new:literal $new_form:literal $aligned:literal,)*
        delete: $($delete:literal $delete_form:literal,)*
    ) => {
        const NAMES: [&str; 20] = [$($plain,)* $($new,)* $($delete,)*];
        $(export_new!($plain, new::<$plain_form, false>, ROUTES[$plain_form] == DIRECT);)*
        $(export_with_detour!($new, new::<$new_form, $aligned>);)*
        $(export_delete!($delete, delete::<$delete_form>, ROUTES[$delete_form] == DIRECT);)*
    };
}

operators! {
    plain:
    "_Znwm" 0,
    "_Znam" 1,
    new:
    "_ZnwmRKSt9nothrow_t" 2 false,
    "_ZnamRKSt9nothrow_t" 3 false,
    "_ZnwmSt11align_val_t" 4 true,
    "_ZnamSt11align_val_t" 5 true,
    "_ZnwmSt11align_val_tRKSt9nothrow_t" 6 true,
    "_ZnamSt11align_val_tRKSt9nothrow_t" 7 true,
    delete:
    "_ZdlPv" 8,
    "_ZdaPv" 9,
    "_ZdlPvm" 10,
    "_ZdaPvm" 11,
    "_ZdlPvRKSt9nothrow_t" 12,
    "_ZdaPvRKSt9nothrow_t" 13,
    "_ZdlPvSt11align_val_t" 14,
    "_ZdaPvSt11align_val_t" 15,
    "_ZdlPvmSt11align_val_t" 16,
    "_ZdaPvmSt11align_val_t" 17,
    "_ZdlPvSt11align_val_tRKSt9nothrow_t" 18,
    "_ZdaPvSt11align_val_tRKSt9nothrow_t" 19,
}

/// For each form: `UNDECIDED`, `DIRECT`, or the function to pass it on to.
static ROUTES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(UNDECIDED) }; NAMES.len()];
const UNDECIDED: usize = 0;
const DIRECT: usize = 1;

fn is_runtime(object: &Object) -> bool {
    object.definition("_ZSt15get_new_handlerv").is_some() && object.definition("malloc").is_none()
}

pub fn choose_routes() {
    let allocator = next::find("malloc").map(|(object, _)| object);
    let is_allocator = |object: &Object| allocator.is_some_and(|it| std::ptr::eq(it, object));
    let definitions = NAMES.map(next::find);
    // The runtime's forms call each other, so one replaced form changes what they all do.
    let replaced = next::bypassed()
        || (next::is_preloaded()
            && next::before_us().any(|it| NAMES.iter().any(|name| it.definition(name).is_some())))
        || definitions
            .iter()
            .flatten()
            .any(|&(object, _)| !is_allocator(object) && !is_runtime(object));
    let sanitized = super::has_sanitizer();
    for (route, definition) in ROUTES.iter().zip(definitions) {
        let own =
            definition.filter(|&(object, _)| sanitized || (replaced && !is_allocator(object)));
        route.store(own.map_or(DIRECT, |(_, address)| address), Relaxed);
    }
}

#[cold]
fn route(form: usize) -> usize {
    process::ensure_started();
    ROUTES[form].load(Relaxed)
}

#[inline(always)]
fn detour(form: usize) -> Option<usize> {
    if ROUTES[form].load(Relaxed) == DIRECT {
        None
    } else {
        Some(route(form)).filter(|&it| it != DIRECT)
    }
}

extern "C" fn new<const FORM: usize, const ALIGNED: bool>(
    size: usize,
    alignment: usize,
    caller: Caller,
) -> Detour {
    if let Some(target) = detour(FORM) {
        return Detour::to(target);
    }
    // SAFETY: the arguments are valid for any size, and a bad alignment is refused.
    let block = allocate(size, caller, move || unsafe {
        if !ALIGNED {
            return call_next!(MALLOC(size.max(1)) -> *mut c_void);
        }
        let mut block = null_mut();
        call_next!(POSIX_MEMALIGN(&raw mut block, alignment.max(size_of::<usize>()), size.max(1)) -> c_int);
        block
    });
    if block.is_null() {
        Detour::to(handle_failure(FORM))
    } else {
        Detour { result: block as usize, target: 0 }
    }
}

/// The runtime's form retries through our `malloc`, so a block that it gets is still recorded. In
/// a C program it may have arrived since the start, with a plugin.
#[cold]
fn handle_failure(form: usize) -> usize {
    exclusive(|_| {
        let runtime =
            objects().filter(|it| is_runtime(it)).find_map(|it| it.definition(NAMES[form]));
        runtime.or_else(|| Some(next::find(NAMES[form])?.1)).unwrap_or(0)
    })
}

unsafe extern "C" fn delete<const FORM: usize>(
    block: *mut c_void,
    second: usize,
    third: usize,
    caller: Caller,
) {
    type Delete = unsafe extern "C" fn(*mut c_void, usize, usize);
    // SAFETY: it is the program's call, passed on; a form with fewer arguments ignores the rest.
    unsafe {
        match detour(FORM) {
            None => release(block, caller),
            Some(target) => std::mem::transmute::<usize, Delete>(target)(block, second, third),
        }
    }
}
