// A small allocator for the programs here: blocks of up to 4,080 bytes from a static array.
#include <stddef.h>
#include <stdio.h>
#include <string.h>

enum { POOL_BYTES = 8 << 20, HEADER = 16, CLASSES = 256 };

static char pool[POOL_BYTES] __attribute__((aligned(16)));
static size_t pool_used;
static void *free_lists[CLASSES];

static inline __attribute__((always_inline)) void *pool_take(size_t size) {
    size_t class_ = (size + 15) / 16;
    if (class_ < CLASSES && free_lists[class_]) {
        void *block = free_lists[class_];
        free_lists[class_] = *(void **)block;
        return block;
    }
    if (size > POOL_BYTES || pool_used + HEADER + 16 * (class_ + 1) > POOL_BYTES) return NULL;
    char *block = pool + pool_used + HEADER;
    pool_used += HEADER + 16 * (class_ + !class_);
    ((size_t *)block)[-1] = class_;
    return block;
}

static inline __attribute__((always_inline)) void pool_give(void *block) {
    if (!block || ((size_t *)block)[-1] >= CLASSES) return;
    *(void **)block = free_lists[((size_t *)block)[-1]];
    free_lists[((size_t *)block)[-1]] = block;
}

// With an argument, the program says "ready" and waits for a line.
static inline void wait_for_attach(int argc) {
    if (argc > 1 && puts("ready") >= 0 && !fflush(stdout)) getchar();
}
