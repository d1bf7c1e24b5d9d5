//! The functions of C and C++ that any allocator may define.

use heaptrace_shared::patch::{ABSENT, Signature, form};

use super::signature::{FREE, REALLOCATE, allocate, counted, sized};

/// Parts of the names of the functions that steer an allocator, or ask it something.
pub const CONTROLS: [&str; 8] = [
    "mallctl",
    "mallinfo",
    "mallopt",
    "malloc_info",
    "malloc_stats",
    "malloc_trim",
    "malloc_usable_size",
    "MallocExtension",
];

pub fn signature(name: &str) -> Option<Signature> {
    c_function(name.strip_prefix("__libc_").unwrap_or(name)).or_else(|| operator(name))
}

pub fn c_function(name: &str) -> Option<Signature> {
    Some(match name {
        "malloc" | "valloc" | "pvalloc" | "_aligned_malloc" => allocate(0),
        "memalign" | "aligned_alloc" => allocate(1),
        "calloc" => counted(form::ALLOCATE, ABSENT, 0),
        "posix_memalign" | "__posix_memalign" => sized(form::ALLOCATE_INDIRECTLY, 0, 2),
        "realloc" => REALLOCATE,
        "reallocf" => sized(form::REALLOCATE_OR_FREE, 0, 1),
        "reallocarray" => counted(form::REALLOCATE, 0, 1),
        "reallocarr" => counted(form::REALLOCATE_INDIRECTLY, 0, 1),
        "free" | "cfree" | "vfree" | "free_sized" | "free_aligned_sized" => FREE,
        _ => return None,
    })
}

/// The forms of `new` and `delete` that a program may replace, and not those of placement.
pub fn operator(name: &str) -> Option<Signature> {
    let less =
        |rest: &'_ str, argument: &str| rest.strip_prefix(argument).unwrap_or(rest).to_owned();
    let (signature, rest) = match name.strip_prefix("_Znwm").or(name.strip_prefix("_Znam")) {
        Some(rest) => (allocate(0), rest.to_owned()),
        None => (FREE, less(name.strip_prefix("_ZdlPv").or(name.strip_prefix("_ZdaPv"))?, "m")),
    };
    let further = ["St11align_val_t", "RKSt9nothrow_t", "12__hot_cold_t"];
    further.iter().fold(rest, |rest, it| less(&rest, it)).is_empty().then_some(signature)
}
