//! Decides which allocators a process has. Every process has glibc's, as a library that replaces
//! `malloc` may still pass calls on to it.

use super::allocator::Allocator;
use super::glibc::Glibc;
use super::opaque::{KNOWN, UNKNOWN};
use crate::process::maps::Mapping;

/// The allocators other than glibc's that we know by name.
pub fn others() -> impl Iterator<Item = &'static dyn Allocator> {
    KNOWN.iter().map(|it| it as &dyn Allocator)
}

/// The allocator that the module at `path` puts in the place of glibc's, if it does. Where there is
/// no time to read its symbols, `exports_malloc` is `None`, and its name must do.
pub fn replacement(path: &str, exports_malloc: Option<bool>) -> Option<&'static dyn Allocator> {
    let named =
        others().find(|it| path.split("/lib").skip(1).any(|name| name.starts_with(it.name())));
    exports_malloc.map_or(named, |exports| exports.then(|| named.unwrap_or(&UNKNOWN)))
}

/// The allocators of a process with these mappings, each once, and glibc's first.
pub fn loaded<'a>(mappings: impl IntoIterator<Item = &'a Mapping>) -> Vec<&'static dyn Allocator> {
    let mut found: Vec<_> =
        mappings.into_iter().filter_map(|it| replacement(&it.name, None)).collect();
    found.sort_by_key(|it| it.name());
    found.dedup_by_key(|it| it.name());
    found.insert(0, &Glibc);
    found
}

/// The name of the allocator that has this entry point, if the hooks never see calls to it.
pub fn unhooked_entry_point(symbol: &str) -> Option<&'static str> {
    others().find(|it| it.is_entry_point(symbol)).map(Allocator::name)
}
