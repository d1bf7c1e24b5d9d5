//! C++'s `operator new` and `operator delete`, in all their forms. Each calls `malloc` or `free`, or
//! is passed on, as [`crate::loader::operators`] has chosen.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use super::export::Detour;
use super::malloc::{allocate, release};
use crate::loader::next::{call_address, call_next};
use crate::loader::operators::{DIRECT, ROUTES, failure_route, with_operators};
use crate::record::ensure_started;
use crate::unwind::Caller;

macro_rules! export_operators {
    ($($name:literal $form:literal $kind:ident,)*) => { $(export_operators!($kind $name $form);)* };
    (plain_new $name:literal $form:literal) => { export_new!($name, $form, new::<$form, false>); };
    (nothrow_new $name:literal $form:literal) => { export_with_detour!($name, new::<$form, false>); };
    (aligned_new $name:literal $form:literal) => { export_with_detour!($name, new::<$form, true>); };
    (delete $name:literal $form:literal) => { export_release!($name, 3, delete::<$form>, $form); };
}

with_operators!(export_operators);

/// The function to pass this form on to, if there is one.
#[inline(always)]
fn detour(form: usize) -> Option<usize> {
    (ROUTES[form].load(Relaxed) != DIRECT).then_some(())?;
    Some(route(form)).filter(|&it| it != DIRECT)
}

#[cold]
fn route(form: usize) -> usize {
    ensure_started();
    ROUTES[form].load(Relaxed)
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
        let (mut block, alignment) = (null_mut(), alignment.max(size_of::<usize>()));
        call_next!(POSIX_MEMALIGN(&raw mut block, alignment, size.max(1)) -> c_int);
        block
    });
    if block.is_null() {
        Detour::to(failure_route(FORM))
    } else {
        Detour::returning(block as usize)
    }
}

unsafe extern "C" fn delete<const FORM: usize>(
    block: *mut c_void,
    second: usize,
    third: usize,
    caller: Caller,
) {
    // SAFETY: it is the program's call, passed on; a form with fewer arguments ignores the rest.
    unsafe {
        match detour(FORM) {
            None => release(block, caller),
            Some(target) => call_address!(target, (block, second, third)),
        }
    }
}
