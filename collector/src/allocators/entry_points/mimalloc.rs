//! mimalloc's functions. Most of its two hundred names are a verb with modifiers, such as
//! `mi_heap_rezalloc_aligned_at`, and the name gives the order of the arguments.

use heaptrace_shared::patch::{ABSENT, Signature, form};

use super::interface::Interface;
use super::signature::{FREE, counted, on_block, plain, sized};
use super::standard::c_function;

pub static INTERFACE: Interface = Interface {
    name: "mimalloc",
    usual_prefixes: &["mi_"],
    prefix: |symbol| {
        ["mi_malloc", "mi_malloc_aligned", "_mi_malloc_generic"].contains(&symbol).then_some("mi_")
    },
    signature,
    is_slow_path: |name| {
        let verbs = ["malloc", "zalloc", "realloc", "free"];
        let words = name.trim_start_matches('_').strip_prefix("mi_").unwrap_or_default();
        let verb = words.split('_').find(|it| !["heap", "theap", "page"].contains(it));
        // Its header has inline functions for constant sizes, which call entry points.
        let is_harmless = name.ends_with("_size") || name.contains("_csize");
        verb.is_some_and(|it| verbs.contains(&it)) && !is_harmless
    },
    is_own: |name| name.trim_start_matches('_').starts_with("mi_"),
};

const MODIFIERS: [&str; 9] =
    ["aligned", "at", "local", "nonnull", "nothrow", "reserve", "size", "sized", "small"];

fn signature(name: &str) -> Option<Signature> {
    Some(match name {
        "heap_destroy" => on_block(form::DESTROY_HEAP, 0),
        "subproc_destroy" => plain(form::DESTROY_HEAP),
        "cfree" => on_block(form::FREE_WITH_RESULT, 0),
        // A heap's own structure is a block.
        "heap_new" | "heap_new_ex" | "heap_new_in_arena" | "heap_delete" | "theap_delete"
        | "heap_theap" | "subproc_new" => plain(form::INTERNAL),
        "malloc_size" => return None,
        "expand" | "_expand" => sized(form::EXPAND, 0, 1),
        "new_realloc" => sized(form::REALLOCATE, 0, 1),
        "new_reallocn" | "aligned_recalloc" | "aligned_offset_recalloc" => {
            counted(form::REALLOCATE, 0, 1)
        }
        "wcsdup" => plain(form::WIDE_STRING),
        "dupenv_s" => on_block(form::STRING_INDIRECTLY, 0),
        _ => return c_function(name).or_else(|| regular(name)),
    })
}

fn regular(name: &str) -> Option<Signature> {
    // A heap comes before the other arguments.
    let in_heap = name.strip_prefix("heap_").or(name.strip_prefix("theap_"));
    let (name, first) = match in_heap {
        Some(name) if name.starts_with("alloc_new") => (&name["alloc_".len()..], 1),
        Some(name) if name.starts_with("free") || name.starts_with("new") => return None,
        Some(name) => (name, 1),
        None => (name, 0),
    };
    let name = if name == "new_n" { "mallocn" } else { name };
    let (verb, modifiers) = name.split_once('_').unwrap_or((name, ""));
    let modifiers = Vec::from_iter(modifiers.split_terminator('_'));
    modifiers.iter().all(|it| MODIFIERS.contains(it)).then_some(())?;
    // The old size or count comes before the new one.
    let new = first + 1 + u8::from(modifiers.contains(&"sized"));
    let signature = match verb {
        "free" | "ufree" => return Some(FREE),
        _ if modifiers.contains(&"size") => return None,
        "malloc" | "zalloc" | "umalloc" | "uzalloc" | "new" => sized(form::ALLOCATE, ABSENT, first),
        "wmalloc" | "wzalloc" => {
            Signature { unit_shift: 3, ..sized(form::ALLOCATE, ABSENT, first) }
        }
        "calloc" | "ucalloc" | "mallocn" => counted(form::ALLOCATE, ABSENT, first),
        "realloc" | "urealloc" | "rezalloc" => sized(form::REALLOCATE, first, new),
        "reallocf" => sized(form::REALLOCATE_OR_FREE, first, new),
        "reallocn" | "recalloc" => counted(form::REALLOCATE, first, new),
        "strdup" | "strndup" | "mbsdup" => plain(form::STRING),
        "realpath" => on_block(form::STRING, first + 1),
        _ => return None,
    };
    // An alignment and an offset follow the size.
    let last = signature.size.saturating_add(2 * u8::from(modifiers.contains(&"at")));
    Some(Signature { uses_stack: (last == 6).into(), ..signature })
}
