//! The names of functions and variables that a known allocator has in all its versions, or in many.
//! They tell its memory from the program's where it is linked in and its heap can't be walked.

#[derive(Default)]
pub struct Internals {
    /// Those that may call `mmap` or `sbrk`, whatever the compiler has inlined.
    pub mappers: &'static [&'static str],
    /// Variables, also thread-local ones, that point into its heaps.
    pub variables: &'static [&'static str],
    /// It may call `malloc` itself, so its other variables are roots.
    pub holds_blocks: bool,
    /// The virtual tables of objects that it allocates once at its start, and may drop.
    pub dropped_classes: &'static [&'static str],
    /// It makes its mappings with `MAP_NORESERVE`.
    pub maps_unreserved: bool,
}

/// The ends of the functions by which a program learns that it may use more than it has asked for.
pub const SIZE_QUERIES: [&str; 16] = [
    "malloc_usable_size",
    "mi_usable_size",
    "malloc_size",
    "malloc_good_size",
    "mi_good_size",
    "nallocx",
    "sallocx",
    "xallocx",
    "_with_usize",
    "mi_umalloc",
    "mi_uzalloc",
    "mi_ucalloc",
    "mi_urealloc",
    "mi_umalloc_small",
    "mi_umalloc_aligned",
    "MallocExtension_GetAllocatedSize",
];

impl Internals {
    pub fn of(allocator: &str) -> Self {
        match allocator {
            "jemalloc" => Self {
                mappers: &["je_pages_map", "os_pages_map", "os_pages_trim", "je_extent_alloc_dss"],
                variables: &["je_tsd_tls"],
                holds_blocks: false,
                dropped_classes: &[],
                maps_unreserved: true,
            },
            "mimalloc" => Self {
                mappers: &[
                    "unix_mmap",
                    "unix_mmap_prim",
                    "unix_mmap_prim_aligned",
                    "mi_unix_mmapx",
                    "_mi_prim_alloc",
                    "mi_os_prim_alloc",
                    "mi_os_prim_alloc_at",
                    "mi_os_mem_alloc",
                ],
                variables: &["_mi_heap_main", "mi_arena_static", "mi_segment_cache"],
                holds_blocks: false,
                dropped_classes: &[],
                maps_unreserved: true,
            },
            "tcmalloc" => Self {
                mappers: &["16SbrkSysAllocator5AllocEmPmm", "16MmapSysAllocator5AllocEmPmm"],
                variables: &["8tcmalloc6Static14central_cache_E"],
                holds_blocks: true,
                dropped_classes: &["_ZTV15MallocExtension"],
                maps_unreserved: false,
            },
            _ => Self { holds_blocks: true, maps_unreserved: true, ..Self::default() },
        }
    }
}
