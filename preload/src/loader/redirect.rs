//! Redirects calls to our hooks where the order of the libraries does not: after an attach, and in a
//! deep-bound library.
//!
//! Two things change for each function that we export. Its entry in the symbol table of the object
//! that defines it comes to point at the hook, so every later lookup finds us: lazy binding,
//! `dlsym`, and libraries loaded later, deep-bound or not, before their constructors run. And each
//! slot that the loader has already filled with the function's address gets the hook's.
//!
//! Either address works at any time, so other threads need not stop. All of this runs inside the
//! critical section.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use heaptrace_shared::attach::ENTRY;

use super::image::Image;
use super::object::objects;
use super::redirected::{self, Function, functions};
use super::rtld::is_loader_code;
use super::writable::replace;
use super::{aliases, next};
use crate::sys;

const LEFT_ALONE: [&str; 5] =
    [ENTRY, "dlopen", "__asan_default_options", "__gmon_start__", "__libc_start_main"];
/// Only some C libraries or an allocator has these. Programs look for them, and some define their own.
const OPTIONAL: [&str; 7] = [
    "__sbrk",
    "pidfd_spawn",
    "pidfd_spawnp",
    "free_sized",
    "free_aligned_sized",
    "__libc_cfree",
    "__posix_memalign",
];

/// And musl lacks these.
const OF_GLIBC: &str = "cfree dlmopen execveat pkey_mprotect pvalloc __libc_calloc __libc_free \
    __libc_malloc __libc_memalign __libc_pvalloc __libc_realloc __libc_valloc";

static LOOKUPS_FIND_US: AtomicBool = AtomicBool::new(false);

/// What a slot holds before and after.
type Change = fn(Function) -> (usize, usize);
const TO_HOOK: Change = |it| (it.real, it.hook);
const TO_REAL: Change = |it| (it.hook, it.real);

fn fill_table() {
    let Some(own) = objects().find(|object| object.is_own()) else { return };
    let allocator = next::allocator();
    redirected::fill(own.exports().map(CStr::to_str).filter_map(|name| {
        // Under musl, nothing else shows that a library has been loaded.
        let is_wanted = |it: &&str| !LEFT_ALONE.contains(it) || (*it == "dlopen" && sys::is_musl());
        let name = name.ok().filter(is_wanted)?;
        let (object, real) = next::find(name)?;
        // Any other `operator new` is patched, or gets its memory from `malloc`, where we see it. It
        // may give its blocks a header, so ours can't stand in for it.
        let wraps_malloc =
            name.starts_with("_Z") && (allocator != Some(object) || object.is_executable());
        (!wraps_malloc && !aliases::needs_no_redirection(name, object, real)).then_some(())?;
        let symbol_value = &raw const object.symbol(name)?.st_value as usize;
        Some(Function { real, hook: own.definition(name)?, symbol_value })
    }));
}

/// Makes the loader find our hooks from now on. False if it could not.
pub fn later_lookups() -> bool {
    if !LOOKUPS_FIND_US.load(Relaxed) {
        fill_table();
        LOOKUPS_FIND_US.store(change_symbols(TO_HOOK), Relaxed);
    }
    LOOKUPS_FIND_US.load(Relaxed)
}

/// The caller holds the loader's lock. False if some calls still bypass the hooks.
pub fn everything() -> bool {
    later_lookups() && change_slots(TO_HOOK)
}

/// The caller holds the loader's lock.
pub fn undo() {
    LOOKUPS_FIND_US.store(false, Relaxed);
    change_symbols(TO_REAL);
    change_slots(TO_REAL);
}

/// Keeps the program from finding a function in our library that it would not find without it:
/// lookups pass our export over, and weak references to it are null again. For the start, while
/// there is only one thread.
pub fn hide_optional_exports() {
    let own = objects().find(|it| it.is_own() && next::is_preloaded());
    let Some(own) = own.and_then(Image::of) else { return };
    let names = OPTIONAL.into_iter().chain(OF_GLIBC.split(' ').filter(|_| sys::is_musl()));
    let names = names.filter(|it| next::after_us().all(|next| next.symbol(it).is_none()));
    let hide = |name| {
        let (hook, symbol) = (own.object.definition(name)?, own.object.symbol(name)?);
        let (place, value) = (&raw const symbol.st_value as usize, symbol.st_value as usize);
        // SAFETY: it is a field of our symbol table. The loader ignores a symbol without a value.
        unsafe { replace(&own, place, value, 0) }.then_some((hook, 0))
    };
    change_all_slots(&mut Vec::from_iter(names.filter_map(hide)));
}

fn change_symbols(change: Change) -> bool {
    functions().all(|function| {
        let Some(image) = Image::at(function.symbol_value) else { return false };
        let (old, new) = change(function);
        let [old, new] = [old, new].map(|address| address.wrapping_sub(image.object.bias));
        // SAFETY: it is a field of a symbol table. An indirect function's does not hold `old`.
        unsafe { replace(&image, function.symbol_value, old, new) }
    })
}

fn change_slots(change: Change) -> bool {
    change_all_slots(&mut Vec::from_iter(functions().map(change)))
}

fn change_all_slots(changes: &mut [(usize, usize)]) -> bool {
    changes.sort_unstable();
    let images = objects().filter_map(Image::of);
    images.filter(|image| !change_slots_of(image, changes)).count() == 0
}

/// Going by what a slot holds covers every kind of reference, and leaves alone the ones that are
/// bound elsewhere or not bound yet.
fn change_slots_of(image: &Image, changes: &[(usize, usize)]) -> bool {
    const WORD: usize = size_of::<usize>();
    // The loader keeps its own pointers to the allocator there, without a relocation.
    let is_loader = is_loader_code(image.range().start);
    let private = image.segments(libc::PT_GNU_RELRO).filter(|_| is_loader);
    let private =
        private.flat_map(|range| (range.start.next_multiple_of(WORD)..range.end).step_by(WORD));
    let mut readable_page = 0;
    image.object.symbol_slots().chain(private).all(|slot| {
        if !slot.is_multiple_of(WORD) {
            return true;
        }
        if slot / sys::MIN_PAGE != readable_page {
            if !image.is_in_segment(slot, libc::PF_W) || !sys::is_readable(slot) {
                return true;
            }
            readable_page = slot / sys::MIN_PAGE;
        }
        // SAFETY: it is an aligned, readable word of an object that the loader is done with.
        unsafe {
            let value = AtomicUsize::from_ptr(slot as *mut usize).load(Relaxed);
            let found = changes.binary_search_by_key(&value, |&(old, _)| old);
            found.ok().is_none_or(|index| replace(image, slot, value, changes[index].1))
        }
    })
}
