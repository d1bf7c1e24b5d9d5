// A linked library brings its own malloc, whose calloc and realloc call its exported malloc, and
// which looks up the C library's with dlsym on first use.
// plugin: -DPLUGIN wrapping.so
// flags: ./wrapping.so
// expect: site_nested allocations=3 allocated_bytes=600 live_count=1 live_bytes=300
#include "case.h"

extern volatile int served;

#ifdef PLUGIN
#include <malloc.h>

volatile int served;

SITE void *malloc(size_t size) {
    static void *(*next)(size_t);
    if (!next) next = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    served++;
    return next(size);
}

void *calloc(size_t count, size_t size) {
    // As far from the hook as a signal handler would be.
    volatile char frame[4000] = {0};
    void *volatile block = malloc(count * size + frame[0]);
    return memset(block, 0, count * size);
}

void *realloc(void *old, size_t size) {
    size_t old_size = malloc_usable_size(old);
    void *block = malloc(size);
    if (old) memcpy(block, old, old_size < size ? old_size : size);
    free(old);
    return block;
}
#else
SITE void site_nested(void) {
    void *volatile block = malloc(100);
    free(block);
    block = calloc(2, 100);
    block = realloc(block, 300);
}

int main(void) {
    int before = served;
    site_nested();
    CHECK(served == before + 3);
}
#endif
