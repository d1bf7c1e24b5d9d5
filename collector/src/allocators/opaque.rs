//! The allocators that we know by name, but whose heaps we can't walk.

use super::allocator::{Allocator, Signs};

pub struct Opaque {
    pub name: &'static str,
    /// What the names of its functions start with, after any underscores.
    prefixes: &'static [&'static str],
    /// Its entry points that have no prefix.
    plain_names: &'static [&'static str],
    /// The ends of symbols that it has when linked in, under any prefix.
    pub symbols: &'static [&'static str],
    /// Text that is still in its file after stripping.
    pub message: &'static str,
}

const BLANK: Opaque =
    Opaque { name: "", prefixes: &[], plain_names: &[], symbols: &[], message: "" };

pub static KNOWN: [Opaque; 5] = [
    Opaque {
        name: "jemalloc",
        prefixes: &["je_", "rjem_"],
        plain_names: &["mallocx", "rallocx", "xallocx", "dallocx", "sdallocx"],
        symbols: &["_rjem_mallocx", "je_mallocx"],
        message: "<jemalloc>: Error",
    },
    Opaque {
        name: "mimalloc",
        prefixes: &["mi_"],
        // Other libraries use these names for other things, so our library must not export them.
        plain_names: &["_aligned_malloc", "reallocarr", "reallocf", "vfree"],
        symbols: &["mi_malloc_aligned", "_mi_malloc_generic"],
        message: "mimalloc: error: ",
    },
    Opaque {
        name: "tcmalloc",
        prefixes: &["tc_"],
        symbols: &["tc_memalign"],
        message: "in page heap freelist",
        ..BLANK
    },
    Opaque { name: "snmalloc", symbols: &["sn_rust_alloc"], message: "snmalloc pagemap", ..BLANK },
    Opaque {
        name: "rpmalloc",
        symbols: &["rpmalloc_initialize"],
        message: "rpmalloc-page",
        ..BLANK
    },
];

impl Allocator for Opaque {
    fn name(&self) -> &'static str {
        self.name
    }

    fn signs(&self) -> Signs {
        Signs { symbols: self.symbols, message: self.message }
    }

    fn is_entry_point(&self, symbol: &str) -> bool {
        const VERBS: [&str; 9] =
            ["alloc", "free", "new", "delete", "memalign", "dup", "expand", "realpath", "destroy"];
        const QUERIES: [&str; 6] = ["_size", "_stats", "nallocx", "sallocx", "_conf", "_message"];
        let trimmed = symbol.trim_start_matches('_');
        let Some(function) = self.prefixes.iter().find_map(|it| trimmed.strip_prefix(it)) else {
            return self.plain_names.contains(&symbol);
        };
        let has = |words: &[&str]| words.iter().any(|word| function.contains(word));
        has(&VERBS) && (has(&["free", "delete"]) || !has(&QUERIES))
    }
}
