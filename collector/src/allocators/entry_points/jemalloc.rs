//! jemalloc's functions. A build chooses their prefix, which may be empty.

use heaptrace_shared::patch::{Signature, form};

use super::interface::Interface;
use super::signature::{FREE, REALLOCATE, allocate, sized};
use super::standard::c_function;

const USUAL_PREFIXES: &[&str] = &["je_", "_rjem_", ""];

pub static INTERFACE: Interface = Interface {
    name: "jemalloc",
    usual_prefixes: USUAL_PREFIXES,
    prefix,
    signature,
    is_slow_path: |name| {
        let name = name.strip_suffix("_default").unwrap_or_default();
        let is_private = |function| name == function || name.ends_with(&format!("je_{function}"));
        !name.is_empty() && ["malloc", "free", "sdallocx"].into_iter().any(is_private)
    },
    is_own: |name| name.contains("je_"),
};

/// Programs wrap its functions under prefixes of their own, with other arguments. None has this
/// variable.
fn prefix(symbol: &str) -> Option<&str> {
    let usual = symbol.strip_suffix("mallocx").filter(|it| USUAL_PREFIXES.contains(it));
    usual.or_else(|| symbol.strip_suffix("malloc_message"))
}

fn signature(name: &str) -> Option<Signature> {
    match name {
        "mallocx" => Some(allocate(0)),
        "rallocx" => Some(REALLOCATE),
        "xallocx" => Some(Signature { count: 2, ..sized(form::EXTEND, 0, 1) }),
        "dallocx" | "sdallocx" => Some(FREE),
        // Redis adds forms that also give the usable size.
        _ => c_function(name.strip_suffix("_with_usize").unwrap_or(name)),
    }
}
