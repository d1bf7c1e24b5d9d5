//! Decides which allocators a process has. Every process has glibc's, as a library that replaces
//! `malloc` may still pass calls on to it.

use super::allocator::Allocator;
use super::glibc::Glibc;
use super::opaque::KNOWN;
use crate::process::maps::Mapping;

/// The allocators other than glibc's that we know by name.
pub fn others() -> impl Iterator<Item = &'static dyn Allocator> {
    KNOWN.iter().map(|it| it as &dyn Allocator)
}

/// Whether a module with these `exports` takes the place of glibc's `malloc`. It need not be an
/// allocator that we know.
pub fn replaces_malloc(exports: impl FnOnce(&'static str) -> bool) -> bool {
    exports("malloc")
}

/// The allocators that a process has loaded, glibc's first. It goes by the names of the mappings,
/// as it is asked where there is no time to read a file.
pub fn loaded<'a>(
    mappings: impl Iterator<Item = &'a Mapping> + Clone,
) -> Vec<&'static dyn Allocator> {
    let is_mapped = |allocator: &&dyn Allocator| {
        let library = format!("/lib{}", allocator.name());
        mappings.clone().any(|mapping| mapping.name.contains(&library))
    };
    std::iter::once(&Glibc as _).chain(others().filter(is_mapped)).collect()
}

/// The name of the allocator that has this entry point, if the hooks never see calls to it.
pub fn unhooked_entry_point(symbol: &str) -> Option<&'static str> {
    others().find(|it| it.is_entry_point(symbol)).map(Allocator::name)
}
