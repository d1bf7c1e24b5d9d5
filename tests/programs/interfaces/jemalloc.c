// jemalloc's whole interface, under whatever prefix its header gives.
#define JEMALLOC_NO_DEMANGLE
#include <jemalloc/jemalloc.h>

#include "sites.h"

static void *posix_aligned(size_t size) {
    void *block;
    return je_posix_memalign(&block, 128, size) ? NULL : block;
}

static int own_arena(void) {
    static unsigned arena;
    size_t size = sizeof arena;
    if (!arena && je_mallctl("arenas.create", &arena, &size, NULL, 0)) abort();
    return MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
}

PAIR(j_malloc, 100, je_malloc(100), je_free(p))
PAIR(j_large, 5000000, je_malloc(5000000), je_free(p))
PAIR(j_calloc, 300, je_calloc(10, 30), je_free(p))
PAIR(j_aligned_alloc, 384, je_aligned_alloc(128, 384), je_free(p))
PAIR(j_posix_memalign, 100, posix_aligned(100), je_free(p))
PAIR(j_memalign, 100, je_memalign(128, 100), je_free(p))
PAIR(j_valloc, 100, je_valloc(100), je_free(p))
PAIR(j_realloc_null, 100, je_realloc(NULL, 100), je_free(p))
RESIZE(j_realloc, 3000, je_malloc(40), je_realloc(p, 3000), je_free(p))

PAIR(j_mallocx, 100, je_mallocx(100, 0), je_free(p))
PAIR(j_dallocx, 100, je_mallocx(100, MALLOCX_ZERO), je_dallocx(p, 0))
PAIR(j_sdallocx, 100, je_malloc(100), je_sdallocx(p, 100, 0))
PAIR(j_aligned, 100, je_mallocx(100, MALLOCX_ALIGN(512)), je_sdallocx(p, 100, MALLOCX_ALIGN(512)))
PAIR(j_arena, 100, je_mallocx(100, own_arena()), je_dallocx(p, MALLOCX_TCACHE_NONE))
RESIZE(j_rallocx, 3000, je_mallocx(40, 0), je_rallocx(p, 3000, MALLOCX_ZERO), je_dallocx(p, 0))
RESIZE(j_rallocx_in_place, 44, je_mallocx(40, 0), je_rallocx(p, 44, 0), je_sdallocx(p, 44, 0))

#if JEMALLOC_VERSION_MAJOR * 100 + JEMALLOC_VERSION_MINOR > 503
PAIR(j_free_sized, 100, je_malloc(100), je_free_sized(p, 100))
PAIR(j_free_aligned_sized, 384, je_aligned_alloc(128, 384), je_free_aligned_sized(p, 128, 384))
PAIR(j_pvalloc, 65536, je_pvalloc(65536), je_free(p))
#endif

// Both sizes are size classes, so that the size asked for is the size given.
SITE(j_xallocx, 2, (1 << 20) + 65536, 65536, {
    void *p = used(je_mallocx(1 << 20, 0));
    if (je_xallocx(p, 65536, 0, 0) != 65536) abort();
})
SITE(j_xallocx_refused, 1, 64, 64, {
    void *p = used(je_mallocx(64, 0));
    if (je_xallocx(p, 100000, 0, 0) != 64) abort();
})
SITE(j_too_large, 1, 64, 64, {
    void *p = used(je_mallocx(64, 0));
    if (je_mallocx((size_t)1 << 62, 0) || je_rallocx(p, (size_t)1 << 62, 0)) abort();
})
SITE(j_questions, 1, 100, 100, {
    void *p = used(je_mallocx(100, 0));
    if (je_sallocx(p, 0) != je_nallocx(100, 0) || je_malloc_usable_size(p) < 100) abort();
})
