//! The C allocation functions. A call that is not recorded ends in a jump to the real one.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use heaptrace_shared::event::Kind;
use heaptrace_shared::layout::mode;

use super::stale;
use crate::loader::next::{self, call_next};
use crate::record::{Hook, ensure_started, sampler, should_record_allocation, should_record_free};
use crate::session::sandbox::{self, Work};
use crate::session::{self, sampled};
use crate::sys::{INTERNAL, critical_section, local};
use crate::unwind::{Caller, files, modules};
use crate::{loader, patch};

type Block = *mut c_void;

export_malloc!(malloc);
export_release!("free", 1, free);
export_with_caller!("calloc", 2, calloc);
export_with_caller!("realloc", 2, realloc);
export_with_caller!("reallocarray", 3, reallocarray);
export_with_caller!("posix_memalign", 3, posix_memalign);
export_with_caller!("aligned_alloc", 2, aligned_alloc);
export_with_caller!("memalign", 2, memalign);
export_with_caller!("valloc", 1, valloc);
export_with_caller!("pvalloc", 1, pvalloc);

/// Calls `real`, and records the block that it returns as `size` bytes. The block must be new:
/// what it holds may be cleared.
#[inline(always)]
pub fn allocate(size: usize, caller: Caller, real: impl FnOnce() -> Block) -> Block {
    obtain::<true>(size, caller, real)
}

#[inline(always)]
fn obtain<const NEW: bool>(size: usize, caller: Caller, real: impl FnOnce() -> Block) -> Block {
    let skips = match session::mode() {
        mode::SAMPLING => sampler::skips(size),
        mode => mode == mode::PAUSED || mode == mode::OFF,
    };
    if skips { real() } else { allocate_slowly::<NEW>(size, caller, real) }
}

#[inline(never)]
fn allocate_slowly<const NEW: bool>(
    size: usize,
    caller: Caller,
    real: impl FnOnce() -> Block,
) -> Block {
    let Some(hook) = should_record_allocation(size).then(|| Hook::enter(caller)).flatten() else {
        return real();
    };
    let block = real();
    if !block.is_null() {
        if NEW {
            // SAFETY: `real` has just allocated it.
            unsafe { stale::clear(block.cast(), size) };
        }
        hook.allocated(Kind::Allocate, block as usize, size);
    }
    block
}

unsafe extern "C" fn malloc(size: usize, caller: Caller) -> Block {
    watch_loader(caller);
    // SAFETY: it is the program's call, passed on.
    allocate(size, caller, move || unsafe { call_next!(MALLOC(size) -> Block) })
}

unsafe extern "C" fn calloc(count: usize, size: usize, caller: Caller) -> Block {
    watch_loader(caller);
    // SAFETY: it is the program's call, passed on.
    let real = move || unsafe { call_next!(CALLOC(count, size) -> Block) };
    allocate(count.saturating_mul(size), caller, real)
}

/// The loader's allocations are the only sign of a `dlopen`.
#[inline(always)]
pub fn watch_loader(caller: Caller) {
    if loader::is_loader_code(caller.return_address()) {
        files::notice_loading();
    }
}

macro_rules! allocators {
    ($($name:ident($($argument:ident),*) = $next:ident, $size:expr;)*) => {$(
        unsafe extern "C" fn $name($($argument: usize,)* caller: Caller) -> Block {
            // SAFETY: it is the program's call, passed on.
            allocate($size, caller, move || unsafe { call_next!($next($($argument),*) -> Block) })
        }
    )*};
}

allocators! {
    aligned_alloc(alignment, size) = ALIGNED_ALLOC, size;
    memalign(alignment, size) = MEMALIGN, size;
    valloc(size) = VALLOC, size;
    pvalloc(size) = PVALLOC, size;
}

unsafe extern "C" fn posix_memalign(
    out: *mut Block,
    alignment: usize,
    size: usize,
    caller: Caller,
) -> c_int {
    let mut error = 0;
    // SAFETY: it is the program's call, passed on; on success `out` holds the block.
    allocate(size, caller, || unsafe {
        error = call_next!(POSIX_MEMALIGN(out, alignment, size) -> c_int);
        if error == 0 { *out } else { null_mut() }
    });
    error
}

unsafe extern "C" fn realloc(old: Block, size: usize, caller: Caller) -> Block {
    // SAFETY: it is the program's call, passed on.
    let real = move || unsafe { call_next!(REALLOC(old, size) -> Block) };
    if old.is_null() {
        return allocate(size, caller, real);
    }
    if session::mode() == mode::SAMPLING && !sampled::may_hold(old as usize) {
        return obtain::<false>(size, caller, real);
    }
    let old = (old as usize, should_record_free(old as usize));
    let new = (size, should_record_allocation(size));
    match (old.1 || new.1).then(|| Hook::enter(caller)).flatten() {
        Some(hook) => {
            local().outer_block.set(!old.0);
            hook.reallocate(old, new, || real() as usize) as Block
        }
        None => real(),
    }
}

unsafe extern "C" fn reallocarray(old: Block, count: usize, size: usize, caller: Caller) -> Block {
    ensure_started();
    // SAFETY: it is the program's call, passed on. glibc's function calls whichever realloc is first.
    unsafe {
        match count.checked_mul(size) {
            Some(total) if !next::bypassed() => realloc(old, total, caller),
            _ => call_next!(REALLOCARRAY(old, count, size) -> Block),
        }
    }
}

#[inline(always)]
pub unsafe extern "C" fn release(block: Block, caller: Caller) {
    let skips = match session::mode() {
        mode::SAMPLING => !sampled::may_hold(block as usize),
        mode => mode == mode::PAUSED || mode == mode::OFF,
    };
    // SAFETY: it is the program's call, passed on.
    unsafe { if skips { call_next!(FREE(block)) } else { release_slowly(block, caller) } }
}

#[inline(never)]
unsafe extern "C" fn release_slowly(block: Block, caller: Caller) {
    if block.is_null() {
        return;
    }
    if should_record_free(block as usize) {
        if is_from_callback(block as usize) && patch::is_in_use() {
            Hook::free_at_any_depth(caller, block as usize);
        } else if let Some(hook) = Hook::enter(caller) {
            hook.short(Kind::Free, block as usize);
        }
    }
    // SAFETY: it is the program's call, passed on.
    unsafe { call_next!(FREE(block)) }
}

/// Whether a free is nested in a call about another block. An allocator may call the program back, as
/// to a new-handler, which is there to free the program's blocks.
#[inline(always)]
pub fn is_from_callback(block: usize) -> bool {
    local().busy.get() != 0 && local().outer_block.get() != !block
}

unsafe extern "C" fn free(block: Block, caller: Caller) {
    // SAFETY: it is the program's call, passed on.
    unsafe {
        if loader::is_loader_code(caller.return_address()) {
            free_for_loader(block, caller);
        } else {
            release(block, caller);
        }
    }
}

/// The loader frees a library's entry as it unloads it, before another can take its addresses.
/// Nothing else shows every unload.
#[cold]
#[inline(never)]
pub fn watch_unloading(block: usize) {
    if block != 0 && local().busy.get() != INTERNAL && sandbox::allows(Work::Record) {
        critical_section(|section| modules::forget(section, block));
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn free_for_loader(block: Block, caller: Caller) {
    watch_unloading(block as usize);
    // SAFETY: it is the loader's call, passed on.
    unsafe { release(block, caller) }
}
