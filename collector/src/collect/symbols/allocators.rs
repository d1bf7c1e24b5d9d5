//! Notices an executable that calls an allocator by names of its own, as in Rust.

use std::path::Path;

use gimli::Reader;
use memchr::memmem;

use super::elf::Elf;

struct Allocator {
    name: &'static str,
    /// Symbols that it has when linked in.
    symbols: &'static [&'static str],
    /// Text that is still there after stripping.
    message: &'static str,
    /// Functions of its shared library that pass `malloc` and `free` by.
    calls: &'static [&'static str],
}

const ALLOCATORS: [Allocator; 4] = [
    Allocator {
        name: "jemalloc",
        symbols: &["_rjem_mallocx", "je_mallocx"],
        message: "<jemalloc>: Error",
        calls: &["mallocx", "rallocx", "sdallocx", "dallocx"],
    },
    Allocator {
        name: "mimalloc",
        symbols: &["mi_malloc_aligned", "_mi_malloc_generic"],
        message: "mimalloc: error: ",
        calls: &["mi_malloc", "mi_malloc_aligned", "mi_heap_malloc", "mi_new", "mi_free"],
    },
    Allocator {
        name: "tcmalloc",
        symbols: &["tc_memalign"],
        message: "TCMALLOC_RELEASE_RATE",
        calls: &["tc_malloc", "tc_memalign", "tc_new", "tc_free"],
    },
    Allocator {
        name: "snmalloc",
        symbols: &["sn_rust_alloc"],
        message: "snmalloc pagemap",
        calls: &[],
    },
];

/// A warning, if the program's allocations pass us by.
pub fn warning(elf: &Elf, path: &Path) -> Option<String> {
    elf.section(".interp")?;
    let has = |section: &str, text: &str| {
        let bytes = elf.section(section);
        let bytes = bytes.as_ref().and_then(|bytes| bytes.to_slice().ok());
        bytes.is_some_and(|bytes| memmem::find(&bytes, text.as_bytes()).is_some())
    };
    // It uses the wrapper or the header.
    if has(".dynstr", "\0memfrob\0") {
        return None;
    }
    let shared = ALLOCATORS.iter().find(|it| has(".dynstr", &format!("\0lib{}", it.name)));
    let fault = if let Some(Allocator { name, calls, .. }) = shared {
        let call = calls.iter().find(|call| has(".dynstr", &format!("\0{call}\0")))?;
        format!("calls {name}'s {call}, so the numbers miss what it allocates or frees that way")
    } else {
        let symbols = elf.section(".strtab");
        let linked = match symbols.as_ref().and_then(|symbols| symbols.to_slice().ok()) {
            Some(symbols) => {
                let is_there = |name| memmem::find(&symbols, format!("\0{name}\0").as_bytes());
                ALLOCATORS.iter().find(|it| it.symbols.iter().any(|it| is_there(it).is_some()))?
            }
            None if has(".comment", "rustc") => {
                ALLOCATORS.iter().find(|it| has(".rodata", it.message))?
            }
            None => return None,
        };
        format!("has {} linked in, so the numbers miss all that it allocates", linked.name)
    };
    let program = path.file_name()?.to_string_lossy();
    Some(format!(
        "{program} {fault}; wrap it in heaptrace_api::Traced or report its blocks with heaptrace.h \
         (docs/custom-allocators.md)"
    ))
}
