//! The functions of gperftools' tcmalloc.

use heaptrace_shared::patch::Signature;

use super::interface::Interface;
use super::signature::{FREE, allocate};
use super::standard::c_function;

pub static INTERFACE: Interface = Interface {
    name: "tcmalloc",
    usual_prefixes: &["tc_"],
    prefix: |symbol| {
        (symbol == "tc_memalign" || symbol.starts_with("_ZN8tcmalloc")).then_some("tc_")
    },
    signature,
    is_slow_path: |name| name.starts_with("_ZN8tcmalloc") && name.contains("allocate_full_"),
    is_own: |name| name.starts_with("tc_") || name.to_ascii_lowercase().contains("tcmalloc"),
};

fn signature(name: &str) -> Option<Signature> {
    let mut words = name.split('_');
    let verb = words.next()?;
    let is_operator = words.all(|it| ["aligned", "nothrow", "sized"].contains(&it));
    match verb {
        "new" | "newarray" if is_operator => Some(allocate(0)),
        "delete" | "deletearray" if is_operator => Some(FREE),
        _ => c_function(name.strip_suffix("_skip_new_handler").unwrap_or(name)),
    }
}
