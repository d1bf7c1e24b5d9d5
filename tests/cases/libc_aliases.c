// Blocks cross between malloc and the C library's own names for it, and come from strdup.
// expect: site_freed_aside allocations=1 allocated_bytes=730 live_count=0 live_bytes=0
// expect: site_same_address allocations=1 allocated_bytes=730 live_count=1 live_bytes=730
// expect: site_resized allocations=1 allocated_bytes=900 live_count=1 live_bytes=900
// expect: site_aside allocations=2 allocated_bytes=149 live_count=0
// expect: site_strdup allocations=1 allocated_bytes=7 live_count=1 live_bytes=7
#include "case.h"

void *__libc_malloc(size_t);
void __libc_free(void *);

MALLOC_SITE(site_freed_aside, 730)
MALLOC_SITE(site_same_address, 730)
SITE void *site_aside(size_t size) { return __libc_malloc(size); }
SITE void *site_resized(void *old) { return realloc(old, 900); }
SITE void *site_strdup(const char *text) { return strdup(text); }

int main(void) {
    void *block = site_freed_aside();
    __libc_free(block);
    CHECK(site_same_address() == block);
    free(site_aside(74));
    CHECK(site_resized(site_aside(75)) && site_strdup("copied"));
}
