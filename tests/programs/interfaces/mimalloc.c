// The whole interface of mimalloc 2 and 3. Most of these functions call others of them.
#include <mimalloc.h>
#include <stdlib.h>
#include <wchar.h>

#include "sites.h"

// Version 3 has macros with more arguments under the names that are put in parentheses below.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define MAKE(name, size, make) PAIR(m_##name, size, make, mi_free(p))
#define FREE(name, give_back) PAIR(m_##name, 96, mi_malloc(96), give_back)
#define FREE_ALIGNED(name, give_back) PAIR(m_##name, 96, mi_malloc_aligned(96, 32), give_back)
#define GROW(name, resize) RESIZE(m_##name, 3000, mi_zalloc(40), resize, mi_free(p))
#define GROW_IN_HEAP(name, resize) RESIZE(m_##name, 3000, mi_heap_zalloc(heap, 40), resize, mi_free(p))
#define UNCHECKED(name, ...) SITE(m_##name, -1, -1, -1, __VA_ARGS__)

static mi_heap_t *heap, *old_heap, *doomed, *other;
static void *blocks[10];
static size_t usable, before;

__attribute__((constructor)) static void before_any_attach(void) {
    old_heap = mi_heap_new();
    used(mi_heap_malloc(old_heap, 100));
}

static void *posix_aligned(size_t size) {
    void *block;
    return mi_posix_memalign(&block, 128, size) ? NULL : block;
}

static void *resized_through_pointer(void *block) {
    return mi_reallocarr(&block, 100, 30) ? NULL : block;
}

static void *copied_variable(void) {
    char *copy;
    return mi_dupenv_s(&copy, NULL, "TEN_BYTES") ? NULL : copy;
}

UNCHECKED(start, heap = mi_heap_new(), setenv("TEN_BYTES", "123456789", 1))

MAKE(malloc, 100, mi_malloc(100))
MAKE(large, 5000000, mi_malloc(5000000))
MAKE(huge, 80000000, mi_malloc(80000000))
MAKE(zalloc, 100, mi_zalloc(100))
MAKE(calloc, 300, mi_calloc(10, 30))
MAKE(mallocn, 300, mi_mallocn(10, 30))
MAKE(malloc_small, 100, mi_malloc_small(100))
MAKE(zalloc_small, 100, mi_zalloc_small(100))
MAKE(umalloc, 112, mi_umalloc(112, &usable))
MAKE(umalloc_small, 112, mi_umalloc_small(112, &usable))
MAKE(ucalloc, 320, mi_ucalloc(10, 32, &usable))
MAKE(realloc_null, 100, mi_realloc(NULL, 100))

MAKE(malloc_aligned, 100, mi_malloc_aligned(100, 256))
MAKE(malloc_aligned_at, 100, mi_malloc_aligned_at(100, 256, 16))
MAKE(zalloc_aligned, 100, mi_zalloc_aligned(100, 256))
MAKE(zalloc_aligned_at, 100, mi_zalloc_aligned_at(100, 256, 16))
MAKE(calloc_aligned, 300, mi_calloc_aligned(10, 30, 256))
MAKE(calloc_aligned_at, 300, mi_calloc_aligned_at(10, 30, 256, 16))
MAKE(umalloc_aligned, 256, mi_umalloc_aligned(256, 256, &usable))
MAKE(uzalloc_aligned, 256, mi_uzalloc_aligned(256, 256, &usable))
MAKE(aligned_alloc, 384, mi_aligned_alloc(128, 384))
MAKE(memalign, 100, mi_memalign(128, 100))
MAKE(posix_memalign, 100, posix_aligned(100))
MAKE(valloc, 100, mi_valloc(100))
MAKE(pvalloc, 65536, mi_pvalloc(65536))

MAKE(strdup, 7, mi_strdup("string"))
MAKE(strndup, 4, mi_strndup("string", 3))
MAKE(mbsdup, 7, mi_mbsdup((const unsigned char *)"string"))
MAKE(wcsdup, 28, mi_wcsdup((const void *)L"string"))
MAKE(realpath, 2, mi_realpath("/.", NULL))
MAKE(dupenv_s, 10, copied_variable())

MAKE(new, 100, mi_new(100))
MAKE(new_n, 300, mi_new_n(10, 30))
MAKE(new_nothrow, 100, mi_new_nothrow(100))
MAKE(new_aligned, 100, mi_new_aligned(100, 256))
MAKE(new_aligned_nothrow, 100, mi_new_aligned_nothrow(100, 256))

FREE(cfree, mi_cfree(p))
FREE(ufree, mi_ufree(p, &usable))
FREE(free_size, mi_free_size(p, 96))
FREE(free_small, mi_free_small(p))
FREE_ALIGNED(free_aligned, mi_free_aligned(p, 32))
FREE_ALIGNED(free_size_aligned, mi_free_size_aligned(p, 96, 32))

GROW(realloc, mi_realloc(p, 3000))
GROW(reallocn, mi_reallocn(p, 100, 30))
GROW(reallocf, mi_reallocf(p, 3000))
GROW(reallocarray, mi_reallocarray(p, 100, 30))
GROW(reallocarr, resized_through_pointer(p))
GROW(realloc_aligned, mi_realloc_aligned(p, 3000, 256))
GROW(realloc_aligned_at, mi_realloc_aligned_at(p, 3000, 256, 16))
GROW(rezalloc, (mi_rezalloc)(p, 3000))
GROW(rezalloc_aligned, (mi_rezalloc_aligned)(p, 3000, 256))
GROW(rezalloc_aligned_at, (mi_rezalloc_aligned_at)(p, 3000, 256, 16))
GROW(recalloc, (mi_recalloc)(p, 100, 30))
GROW(recalloc_aligned, (mi_recalloc_aligned)(p, 100, 30, 256))
GROW(recalloc_aligned_at, (mi_recalloc_aligned_at)(p, 100, 30, 256, 16))
GROW(aligned_recalloc, (mi_aligned_recalloc)(p, 100, 30, 256))
GROW(aligned_offset_recalloc, (mi_aligned_offset_recalloc)(p, 100, 30, 256, 16))
GROW(new_realloc, mi_new_realloc(p, 3000))
GROW(new_reallocn, mi_new_reallocn(p, 100, 30))
RESIZE(m_urealloc, 3072, mi_malloc(40), mi_urealloc(p, 3072, &before, &usable), mi_free(p))
RESIZE(m_realloc_in_place, 36, mi_malloc(40), mi_realloc(p, 36), mi_free(p))
RESIZE(m_expand, 36, mi_malloc(40), mi_expand(p, 36), mi_free(p))
SITE(m_expand_refused, 1, 40, 40, if (mi_expand(used(mi_malloc(40)), 3000)) abort())
SITE(m_realloc_refused, 1, 40, 40, if (mi_realloc(used(mi_malloc(40)), (size_t)1 << 62)) abort())
SITE(m_reallocf_refused, 1, 40, 0, if (mi_reallocf(used(mi_malloc(40)), (size_t)1 << 62)) abort())

MAKE(heap_malloc, 100, mi_heap_malloc(heap, 100))
MAKE(heap_zalloc, 100, mi_heap_zalloc(heap, 100))
MAKE(heap_calloc, 300, mi_heap_calloc(heap, 10, 30))
MAKE(heap_mallocn, 300, mi_heap_mallocn(heap, 10, 30))
MAKE(heap_malloc_small, 100, mi_heap_malloc_small(heap, 100))
MAKE(heap_zalloc_small, 100, mi_heap_zalloc_small(heap, 100))
MAKE(heap_malloc_aligned, 100, mi_heap_malloc_aligned(heap, 100, 256))
MAKE(heap_malloc_aligned_at, 100, mi_heap_malloc_aligned_at(heap, 100, 256, 16))
MAKE(heap_zalloc_aligned, 100, mi_heap_zalloc_aligned(heap, 100, 256))
MAKE(heap_zalloc_aligned_at, 100, mi_heap_zalloc_aligned_at(heap, 100, 256, 16))
MAKE(heap_calloc_aligned, 300, mi_heap_calloc_aligned(heap, 10, 30, 256))
MAKE(heap_calloc_aligned_at, 300, mi_heap_calloc_aligned_at(heap, 10, 30, 256, 16))
MAKE(heap_strdup, 7, mi_heap_strdup(heap, "string"))
MAKE(heap_strndup, 4, mi_heap_strndup(heap, "string", 3))
MAKE(heap_realpath, 2, mi_heap_realpath(heap, "/.", NULL))
MAKE(heap_alloc_new, 100, mi_heap_alloc_new(heap, 100))
MAKE(heap_alloc_new_n, 300, mi_heap_alloc_new_n(heap, 10, 30))
GROW_IN_HEAP(heap_realloc, mi_heap_realloc(heap, p, 3000))
GROW_IN_HEAP(heap_reallocn, mi_heap_reallocn(heap, p, 100, 30))
GROW_IN_HEAP(heap_reallocf, mi_heap_reallocf(heap, p, 3000))
GROW_IN_HEAP(heap_realloc_aligned, mi_heap_realloc_aligned(heap, p, 3000, 256))
GROW_IN_HEAP(heap_realloc_aligned_at, mi_heap_realloc_aligned_at(heap, p, 3000, 256, 16))
GROW_IN_HEAP(heap_rezalloc, (mi_heap_rezalloc)(heap, p, 3000))
GROW_IN_HEAP(heap_rezalloc_aligned, (mi_heap_rezalloc_aligned)(heap, p, 3000, 256))
GROW_IN_HEAP(heap_rezalloc_aligned_at, (mi_heap_rezalloc_aligned_at)(heap, p, 3000, 256, 16))
GROW_IN_HEAP(heap_recalloc, (mi_heap_recalloc)(heap, p, 100, 30))
GROW_IN_HEAP(heap_recalloc_aligned, (mi_heap_recalloc_aligned)(heap, p, 100, 30, 256))
GROW_IN_HEAP(heap_recalloc_aligned_at, (mi_heap_recalloc_aligned_at)(heap, p, 100, 30, 256, 16))

// Destroying a heap frees its blocks, and no others. Deleting one frees none.
UNCHECKED(two_heaps, doomed = mi_heap_new(), other = mi_heap_new())
SITE(m_destroyed, 1101, 1000 * 100 + 5000000 + 100 * 70, 0, {
    for (int i = 0; i < 1000; i++) used(mi_heap_malloc(doomed, 100));
    used(mi_heap_malloc(doomed, 5000000));
    for (int i = 0; i < 100; i++) used(mi_heap_malloc_aligned_at(doomed, 70, 256, 16));
})
SITE(m_freed_then_destroyed, 1, 100, 0, mi_free(used(mi_heap_malloc(doomed, 100))))
#if MI_MALLOC_VERSION < 30000
SITE(m_moved_out, 2, 3040, 3000, used(mi_heap_realloc(heap, mi_heap_malloc(doomed, 40), 3000)))
SITE(m_moved_in, 2, 3040, 0, used(mi_heap_realloc(doomed, mi_malloc(40), 3000)))
#endif
SITE(m_deleted, 10, 1000, 600, for (int i = 0; i < 10; i++) blocks[i] = mi_heap_malloc(other, 100))
UNCHECKED(end_both, mi_heap_destroy(doomed), mi_heap_delete(other))
UNCHECKED(free_some, for (int i = 0; i < 4; i++) mi_free(blocks[i]))

// A new heap may have the address of the deleted one, but has none of its blocks.
UNCHECKED(next_heaps, doomed = mi_heap_new(), other = mi_heap_new())
SITE(m_in_next_heaps, 2, 200, 0, used(mi_heap_malloc(doomed, 100)), used(mi_heap_malloc(other, 100)))
UNCHECKED(end_next, mi_heap_destroy(doomed), mi_heap_destroy(other))

SITE(m_in_old_heap, 1, 100, 0, used(mi_heap_malloc(old_heap, 100)))
UNCHECKED(end_old, mi_heap_destroy(old_heap))

// A heap that is the default also takes the blocks of the functions that name no heap.
#if MI_MALLOC_VERSION < 30000
static mi_heap_t *previous;
#define SET_DEFAULT(heap) previous = mi_heap_set_default(heap)
#define RESTORE_DEFAULT() mi_heap_set_default(previous)
#else
static mi_theap_t *previous, *theap;
#define SET_DEFAULT(heap) previous = mi_theap_set_default(mi_heap_theap(heap))
#define RESTORE_DEFAULT() mi_theap_set_default(previous)
#endif
UNCHECKED(default_heap, doomed = mi_heap_new())
SITE(m_in_default_heap, 1, 100, 0, SET_DEFAULT(doomed), used(mi_malloc(100)), RESTORE_DEFAULT())
UNCHECKED(end_default, mi_heap_destroy(doomed))

#if MI_MALLOC_VERSION >= 30700
UNCHECKED(theap, theap = mi_heap_theap(heap))
MAKE(theap_malloc, 100, mi_theap_malloc(theap, 100))
MAKE(theap_zalloc, 100, mi_theap_zalloc(theap, 100))
MAKE(theap_calloc, 300, mi_theap_calloc(theap, 10, 30))
MAKE(theap_malloc_small, 100, mi_theap_malloc_small(theap, 100))
MAKE(theap_zalloc_small, 100, mi_theap_zalloc_small(theap, 100))
MAKE(theap_wmalloc_small, 96, mi_theap_wmalloc_small(theap, 12))
MAKE(theap_wzalloc_small, 96, mi_theap_wzalloc_small(theap, 12))
MAKE(theap_malloc_aligned, 100, mi_theap_malloc_aligned(theap, 100, 256))
MAKE(theap_zalloc_aligned, 100, mi_theap_zalloc_aligned(theap, 100, 256))
MAKE(theap_alloc_new, 100, mi_theap_alloc_new(theap, 100))
MAKE(theap_alloc_new_n, 300, mi_theap_alloc_new_n(theap, 10, 30))
MAKE(theap_alloc_new_nothrow, 100, mi_theap_alloc_new_nothrow(theap, 100))
GROW_IN_HEAP(theap_realloc, mi_theap_realloc(theap, p, 3000))
GROW_IN_HEAP(theap_realloc_aligned, mi_theap_realloc_aligned(theap, p, 3000, 256))
GROW_IN_HEAP(theap_rezalloc, (mi_theap_rezalloc)(theap, p, 3000))
GROW_IN_HEAP(theap_rezalloc_aligned, (mi_theap_rezalloc_aligned)(theap, p, 3000, 256))
GROW_IN_HEAP(theap_rezalloc_sized, mi_theap_rezalloc(theap, p, 40, 3000))
GROW_IN_HEAP(theap_rezalloc_aligned_sized, mi_theap_rezalloc_aligned(theap, p, 40, 3000, 256))

MAKE(wmalloc_small, 96, mi_wmalloc_small(12))
MAKE(wzalloc_small, 96, mi_wzalloc_small(12))
MAKE(uzalloc, 112, mi_uzalloc(112, &usable))
MAKE(uzalloc_small, 112, mi_uzalloc_small(112, &usable))
MAKE(malloc_reserve, 100, mi_malloc_reserve(100, 100000))
MAKE(zalloc_reserve, 100, mi_zalloc_reserve(100, 100000))
MAKE(heap_malloc_reserve, 100, mi_heap_malloc_reserve(heap, 100, 100000))
MAKE(heap_zalloc_reserve, 100, mi_heap_zalloc_reserve(heap, 100, 100000))
FREE(free_sized, mi_free_sized(p, 96))
FREE(free_small_nonnull, mi_free_small_nonnull(p))
FREE(free_small_local, mi_free_small_local(p))
FREE(free_small_local_nonnull, mi_free_small_local_nonnull(p))
FREE_ALIGNED(free_sized_aligned, mi_free_sized_aligned(p, 96, 32))
FREE_ALIGNED(free_aligned_sized, mi_free_aligned_sized(p, 32, 96))
RESIZE(m_urealloc_aligned, 3072, mi_malloc(40), mi_urealloc_aligned(p, 3072, 256, &before, &usable),
       mi_free(p))
GROW(rezalloc_sized, mi_rezalloc(p, 40, 3000))
GROW(rezalloc_aligned_sized, mi_rezalloc_aligned(p, 40, 3000, 256))
GROW(rezalloc_aligned_at_sized, mi_rezalloc_aligned_at(p, 40, 3000, 256, 16))
GROW(recalloc_sized, mi_recalloc(p, 4, 300, 10))
GROW(recalloc_aligned_sized, mi_recalloc_aligned(p, 4, 300, 10, 256))
GROW(recalloc_aligned_at_sized, mi_recalloc_aligned_at(p, 4, 300, 10, 256, 16))
GROW_IN_HEAP(heap_rezalloc_sized, mi_heap_rezalloc(heap, p, 40, 3000))
GROW_IN_HEAP(heap_rezalloc_aligned_sized, mi_heap_rezalloc_aligned(heap, p, 40, 3000, 256))
GROW_IN_HEAP(heap_rezalloc_aligned_at_sized, mi_heap_rezalloc_aligned_at(heap, p, 40, 3000, 256, 16))
GROW_IN_HEAP(heap_recalloc_sized, mi_heap_recalloc(heap, p, 4, 300, 10))
GROW_IN_HEAP(heap_recalloc_aligned_sized, mi_heap_recalloc_aligned(heap, p, 4, 300, 10, 256))
GROW_IN_HEAP(heap_recalloc_aligned_at_sized, mi_heap_recalloc_aligned_at(heap, p, 4, 300, 10, 256, 16))
#endif
