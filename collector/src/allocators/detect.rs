//! Decides which allocators a process has, from the files of its modules. Every process has its C
//! library's, as a library that replaces `malloc` may still pass calls on to it.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use super::allocator::Allocator;
use super::glibc::Glibc;
use super::host::Host;
use super::internals::{Internals, SIZE_QUERIES};
use super::jemalloc::Jemalloc;
use super::mimalloc::Mimalloc;
use super::musl::Mallocng;
use super::opaque::KNOWN;
use super::tcmalloc::Tcmalloc;
use crate::process::maps::mappings;
use crate::process::{LoadedModule, Modules, Role};
use crate::symbols::{FileStamp, RawSymbol, SymbolTables};
use crate::system::descriptors;

/// What so many files hold is remembered.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// The allocators in one file, each with its symbols.
type Contents = Vec<(&'static dyn Allocator, Arc<[RawSymbol]>)>;

/// Shared by all threads, so that a file is seldom read while its process is stopped.
static SEARCHED: LazyLock<Mutex<LruCache<FileStamp, Contents>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(REMEMBERED)));

/// The allocators other than glibc's that we know by name.
pub fn others() -> impl Iterator<Item = &'static dyn Allocator> {
    let walked: [&dyn Allocator; 3] = [&Jemalloc, &Mimalloc, &Tcmalloc];
    walked.into_iter().chain(KNOWN[3..].iter().map(|it| it as _))
}

/// Whether a module with these `exports` takes the place of glibc's `malloc`. It need not be an
/// allocator that we know.
pub fn replaces_malloc(exports: impl FnOnce(&'static str) -> bool) -> bool {
    exports("malloc")
}

/// The allocators that a process has loaded, glibc's first. One that several modules have inside
/// them is listed for each. It need not be in use.
pub fn loaded(modules: &Modules) -> Vec<(&'static dyn Allocator, Host<'_>)> {
    let libc = modules.iter().find(|it| it.has_c_library()).or(modules.first());
    let own: &dyn Allocator = if modules.musl.is_some() { &Mallocng } else { &Glibc };
    let is_glibc = |it: &(&dyn Allocator, _)| it.0.name() == Glibc.name();
    let glibc = libc.map(|module| {
        let linked_in = module.is_static.then(|| contents(module)?.into_iter().find(is_glibc));
        (own, Host { module, symbols: linked_in.flatten().map(|it| it.1).unwrap_or_default() })
    });
    let others = modules.iter().filter(|it| it.role == Role::Program).flat_map(|module| {
        let contents =
            contents(module).unwrap_or_default().into_iter().filter(move |it| !is_glibc(it));
        contents.map(move |(allocator, symbols)| (allocator, Host { module, symbols }))
    });
    glibc.into_iter().chain(others).collect()
}

/// Reads the files that [`loaded`] will need, so that a stopped process need not wait for that.
pub fn read_ahead(pid: u32) {
    loaded(&Modules::find(pid, &mappings(pid).unwrap_or_default()));
}

fn contents(module: &LoadedModule) -> Option<Contents> {
    let file = module.file.as_ref()?;
    let stamp = FileStamp::of(file)?;
    if let Some(known) = SEARCHED.lock().get(&stamp) {
        return Some(known.clone());
    }
    let file = descriptors::opened(file.try_clone())?;
    let file = &mut SymbolTables::new(&module.identity, Some(file), module.root.clone());
    let mut found = search(file, module.is_static);
    if module.is_static {
        found.push((&Glibc, file.ending_with(Glibc.wanted_symbols()).into()));
    }
    SEARCHED.lock().put(stamp, found.clone());
    Some(found)
}

fn search(file: &mut SymbolTables, is_static: bool) -> Contents {
    // Every allocator gives memory back in this way, so few files need be read. heaptrace itself
    // holds the very texts that are looked for.
    if !(is_static || file.links_with("madvise")) || file.has_section(".note.heaptrace") {
        return Vec::new();
    }
    let messages =
        file.has_texts(".rodata", &Vec::from_iter(others().map(|it| it.signs().message)));
    // This is much quicker than reading the symbols.
    let marks = Vec::from_iter(others().flat_map(|it| it.signs().symbols).copied());
    let may_have = |table| file.has_texts(table, &marks).contains(&true);
    if !(messages.contains(&true) || may_have(".strtab") || may_have(".dynstr")) {
        return Vec::new();
    }
    let ends = |it: &dyn Allocator| {
        let Internals { mappers, variables, dropped_classes, .. } = Internals::of(it.name());
        let own = [it.signs().symbols, it.wanted_symbols()];
        [&own[..], &[mappers, variables, dropped_classes, &SIZE_QUERIES]].concat().concat()
    };
    let symbols = file.ending_with(&Vec::from_iter(others().flat_map(ends)));
    let found = others().zip(messages).filter_map(|(allocator, has_message)| {
        let among = |ends: &[&str], it: &RawSymbol| ends.iter().any(|end| it.name.ends_with(end));
        let has_symbol = symbols.iter().any(|it| among(allocator.signs().symbols, it));
        let ends = ends(allocator);
        let own = symbols.iter().filter(|it| among(&ends, it)).cloned();
        (has_message || has_symbol).then(|| (allocator, own.collect()))
    });
    found.collect()
}

/// The name of the allocator that has this entry point, if the hooks never see calls to it.
pub fn unhooked_entry_point(symbol: &str) -> Option<&'static str> {
    others().find(|it| it.is_entry_point(symbol)).map(Allocator::name)
}
