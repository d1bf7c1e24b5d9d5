//! Notices an allocator that is linked into an executable under names of its own, as in Rust.

use std::path::Path;

use gimli::Reader;
use memchr::memmem;

use super::elf::Elf;

/// Each allocator, some of its symbols, and a message that is still there after stripping.
const ALLOCATORS: [(&str, &[&str], &str); 3] = [
    ("jemalloc", &["_rjem_mallocx", "je_mallocx"], "<jemalloc>: Error"),
    ("mimalloc", &["mi_malloc_aligned", "_mi_malloc_generic"], "mimalloc: error: "),
    ("snmalloc", &["sn_rust_alloc"], "snmalloc pagemap"),
];

/// A warning, if the program's allocations pass us by.
pub fn warning(elf: &Elf, path: &Path) -> Option<String> {
    elf.section(".interp")?;
    let has = |section: &str, text: &str| {
        let bytes = elf.section(section);
        let bytes = bytes.as_ref().and_then(|bytes| bytes.to_slice().ok());
        bytes.is_some_and(|bytes| memmem::find(&bytes, text.as_bytes()).is_some())
    };
    // It uses the wrapper, or gets its allocator from a library.
    if ["\0memfrob\0", "libjemalloc.so", "libmimalloc"].iter().any(|text| has(".dynstr", text)) {
        return None;
    }
    let symbols = elf.section(".strtab");
    let (name, ..) = match symbols.as_ref().and_then(|symbols| symbols.to_slice().ok()) {
        Some(symbols) => ALLOCATORS.iter().find(|(_, names, _)| {
            names
                .iter()
                .any(|name| memmem::find(&symbols, format!("\0{name}\0").as_bytes()).is_some())
        })?,
        None if has(".comment", "rustc") => ALLOCATORS.iter().find(|it| has(".rodata", it.2))?,
        None => return None,
    };
    let program = path.file_name()?.to_string_lossy();
    Some(format!(
        "{program} has {name} linked in, so the numbers miss all that it allocates; wrap it in \
         heaptrace_api::Traced or report its blocks with heaptrace.h (docs/custom-allocators.md)"
    ))
}
