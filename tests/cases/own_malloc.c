// The program itself defines malloc, so no preloaded one is ever called. An empty report must not
// pass for the truth.
// expect-or-warn: site_own allocations=10 allocated_bytes=720
// warning: has a malloc
#include "case.h"

static _Alignas(16) char arena[1 << 20];
static size_t used;

SITE void *malloc(size_t size) {
    used += (size + 15) & ~(size_t)15;
    CHECK(2 * used <= sizeof arena);
    return arena + used - ((size + 15) & ~(size_t)15);
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return memmove(malloc(size), old ? old : arena, size); }
void free(void *block) { CHECK(!block || (uintptr_t)block - (uintptr_t)arena < sizeof arena); }

MALLOC_SITE(site_own, 72)

int main(void) { REPEAT(10) free(site_own()); }
