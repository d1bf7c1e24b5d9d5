//! Functions that an allocator may define beside `malloc` and `free`, and that would bypass our hooks.
//!
//! We export each, but record nothing in it. It jumps to a function that does the same job through
//! our hooks, so a stack looks the same under every allocator. This file chooses that function.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::next;
use super::object::{Object, objects};

#[derive(Clone, Copy)]
enum Substitute {
    /// The C library's function of that name, which calls `malloc`.
    CLibrary,
    /// The hook that it is a second name of.
    Hook(&'static str),
    /// `free`, which ignores the further arguments.
    Free,
}

/// Calls a macro with each alias's name, index and substitute.
macro_rules! with_aliases {
    ($then:ident) => {
        $then! {
            "strdup" 0 Substitute::CLibrary,
            "strndup" 1 Substitute::CLibrary,
            "wcsdup" 2 Substitute::CLibrary,
            "realpath" 3 Substitute::CLibrary,
            "free_sized" 4 Substitute::Free,
            "free_aligned_sized" 5 Substitute::Free,
            "__libc_malloc" 6 Substitute::Hook("malloc"),
            "__libc_calloc" 7 Substitute::Hook("calloc"),
            "__libc_realloc" 8 Substitute::Hook("realloc"),
            "__libc_free" 9 Substitute::Hook("free"),
            "__libc_cfree" 10 Substitute::Hook("free"),
            "__libc_memalign" 11 Substitute::Hook("memalign"),
            "__libc_valloc" 12 Substitute::Hook("valloc"),
            "__libc_pvalloc" 13 Substitute::Hook("pvalloc"),
            "__posix_memalign" 14 Substitute::Hook("posix_memalign"),
            "cfree" 15 Substitute::Hook("free"),
        }
    };
}
pub(crate) use with_aliases;

macro_rules! table {
    ($($name:literal $index:literal $substitute:expr,)*) => { &[$(($name, $substitute),)*] };
}
const ALIASES: &[(&str, Substitute)] = with_aliases!(table);

/// Where each one jumps. 0 until the library has started.
pub static ROUTES: [AtomicUsize; ALIASES.len()] = [const { AtomicUsize::new(0) }; ALIASES.len()];

pub fn choose_routes() {
    let is_watched = !next::bypassed() && !next::has_sanitizer();
    let allocator = next::allocator();
    let c_library = objects().find(|it| it.is_c_library());
    // An executable's own `free` comes before ours.
    let first = |name| {
        let mut candidates = objects().filter(|it| next::is_preloaded() || it.is_own());
        candidates.find_map(|it| it.definition(name))
    };
    // Whoever wraps a function reaches the allocator's by its second name, which must not lead back.
    let is_wrapped = |hook, allocator: &Object| {
        let mut ahead = objects().take_while(|&it| it != allocator);
        ahead.any(|it| !it.is_own() && it.symbol(hook).is_some())
    };
    for (route, &(name, substitute)) in ROUTES.iter().zip(ALIASES) {
        let definition = next::find(name);
        // Anyone else's function may do more than allocate, or serve another heap. And an allocator
        // that calls the function itself would come back to us for ever.
        let is_replaceable =
            |object: &Object| is_watched && allocator == Some(object) && !object.refers_to(name);
        let target = match (definition, substitute) {
            (Some((object, address)), _) if !is_replaceable(object) => Some(address),
            (Some((object, address)), Substitute::Hook(hook)) if is_wrapped(hook, object) => {
                Some(address)
            }
            (_, Substitute::CLibrary) => c_library.and_then(|it| it.definition(name)),
            (_, Substitute::Hook(hook)) => first(hook),
            (_, Substitute::Free) => first("free"),
        };
        route.store(target.or(definition.map(|it| it.1)).unwrap_or(0), Relaxed);
    }
}

/// Whether calls of `name`, defined at `address` in `object`, are seen without a redirection of
/// their own.
pub fn needs_no_redirection(name: &str, object: &Object, address: usize) -> bool {
    let Some(index) = ALIASES.iter().position(|it| it.0 == name) else { return false };
    match ALIASES[index].1 {
        _ if ROUTES[index].load(Relaxed) == address => true,
        // Slots are redirected by their address. The collector finds glibc's allocator by these names.
        Substitute::Hook(hook) => object.is_c_library() || object.definition(hook) == Some(address),
        _ => false,
    }
}
