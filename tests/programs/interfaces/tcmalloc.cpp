// The whole interface of gperftools' tcmalloc.
#include <gperftools/tcmalloc.h>

#include <new>

#include "sites.h"

using std::nothrow;
static constexpr std::align_val_t wide{128};

static void *posix_aligned(size_t size) {
    void *block;
    return tc_posix_memalign(&block, 128, size) ? nullptr : block;
}

PAIR(t_malloc, 100, tc_malloc(100), tc_free(p))
PAIR(t_large, 5000000, tc_malloc(5000000), tc_free(p))
PAIR(t_skip_handler, 100, tc_malloc_skip_new_handler(100), tc_free_sized(p, 100))
PAIR(t_calloc, 300, tc_calloc(10, 30), tc_cfree(p))
PAIR(t_memalign, 100, tc_memalign(128, 100), tc_free(p))
PAIR(t_posix_memalign, 100, posix_aligned(100), tc_free(p))
PAIR(t_valloc, 100, tc_valloc(100), tc_free(p))
PAIR(t_pvalloc, 65536, tc_pvalloc(65536), tc_free(p))
RESIZE(t_realloc, 3000, tc_malloc(40), tc_realloc(p, 3000), tc_free(p))

PAIR(t_new, 100, tc_new(100), tc_delete(p))
PAIR(t_sized, 100, tc_new(100), tc_delete_sized(p, 100))
PAIR(t_nothrow, 100, tc_new_nothrow(100, nothrow), tc_delete_nothrow(p, nothrow))
PAIR(t_array, 100, tc_newarray(100), tc_deletearray(p))
PAIR(t_array_sized, 100, tc_newarray(100), tc_deletearray_sized(p, 100))
PAIR(t_array_nothrow, 100, tc_newarray_nothrow(100, nothrow), tc_deletearray_nothrow(p, nothrow))
PAIR(t_aligned, 256, tc_new_aligned(256, wide), tc_delete_aligned(p, wide))
PAIR(t_aligned_sized, 256, tc_new_aligned(256, wide), tc_delete_sized_aligned(p, 256, wide))
PAIR(t_aligned_nothrow, 256, tc_new_aligned_nothrow(256, wide, nothrow),
     tc_delete_aligned_nothrow(p, wide, nothrow))
PAIR(t_aligned_array, 256, tc_newarray_aligned(256, wide), tc_deletearray_aligned(p, wide))
PAIR(t_aligned_array_sized, 256, tc_newarray_aligned(256, wide),
     tc_deletearray_sized_aligned(p, 256, wide))
PAIR(t_aligned_array_nothrow, 256, tc_newarray_aligned_nothrow(256, wide, nothrow),
     tc_deletearray_aligned_nothrow(p, wide, nothrow))
