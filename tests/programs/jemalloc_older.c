// Blocks from before an attach, under jemalloc. Each thread keeps a list of many sizes, and frees as
// many blocks into a tcache. The program then answers two lines of input:
//
// 1. It adds blocks, and prints the count and the bytes of the lists, and then of the leaks.
// 2. It empties its caches, and prints what jemalloc counts as allocated, or 0 without statistics.
#define JEMALLOC_MANGLE
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, BLOCKS = 1500, LEAKS = 7 };

struct link {
    struct link *next;
};

struct link *g_lists[THREADS];
static size_t counts[THREADS], bytes[THREADS], leaked_bytes;
static unsigned explicit_cache;
static pthread_barrier_t barrier;

static void keep(size_t thread, struct link *block) {
    size_t size = sallocx(block, 0);
    memset(block, 0, size < 65536 ? size : 65536);
    block->next = g_lists[thread];
    g_lists[thread] = block;
    counts[thread]++;
    bytes[thread] += size;
}

static size_t size_of(size_t index) { return 8 + (index * 7919) % ((size_t)16 << (index % 14)); }

// Each freed block points to itself and to `stale`, which must not count.
static void churn(size_t index, int flags, void *stale) {
    void **block = mallocx(size_of(index) + 16, flags);
    block[0] = block;
    block[1] = stale;
    dallocx(block, flags);
}

static __attribute__((noinline)) void leak(void) {
    for (size_t i = 0; i < LEAKS; i++) {
        void *block = mallocx((size_t)40 << (2 * i), MALLOCX_ZERO | MALLOCX_TCACHE_NONE);
        leaked_bytes += sallocx(block, 0);
        churn(1000 + i, 0, block);
    }
}

static __attribute__((noinline)) void wipe_stack(void) {
    char frames[16384];
    explicit_bzero(frames, sizeof frames);
}

static void *work(void *argument) {
    size_t thread = (size_t)argument;
    unsigned arena = 0;
    size_t length = sizeof arena;
    if (thread == 1 && mallctl("arenas.create", &arena, &length, NULL, 0)) _exit(1);
    int flags = thread == 1 ? MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE : 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        keep(thread, mallocx(size_of(i), flags | (i % 50 ? 0 : MALLOCX_ALIGN(256))));
        churn(i, thread == 2 ? MALLOCX_TCACHE(explicit_cache) : 0, NULL);
    }
    keep(thread, rallocx(mallocx(3 << 20, 0), (9 << 20) + 5000, 0));
    if (thread == 3) {
        // Its blocks then take the place of the stacks that its tcache still points to.
        bool enabled = false;
        mallctl("thread.tcache.enabled", NULL, NULL, &enabled, sizeof enabled);
        for (size_t i = 0; i < 40; i++) keep(thread, mallocx(20480 + 4096 * (i % 5), MALLOCX_ARENA(0)));
    }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
    pthread_barrier_wait(&barrier);
    for (;;) pause();
}

static void *leak_and_end(void *unused) {
    leak();
    wipe_stack();
    return unused;
}

static size_t statistic(const char *name) {
    size_t value = 0, length = sizeof value;
    mallctl(name, &value, &length, NULL, 0);
    return value;
}

// Without jemalloc's own blocks, in all arenas.
static size_t allocated(void) {
    uint64_t epoch = 1;
    mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    return statistic("stats.allocated") - statistic("stats.arenas.4096.internal");
}

int main(void) {
    // A buffer from the heap would have the pointers of a freed block.
    static char output[256];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    size_t length = sizeof explicit_cache, count = 0, total = 0;
    if (mallctl("tcache.create", &explicit_cache, &length, NULL, 0)) return 1;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    pthread_t thread;
    for (size_t i = 0; i < THREADS; i++) pthread_create(&thread, NULL, work, (void *)i);
    pthread_barrier_wait(&barrier);
    pthread_create(&thread, NULL, leak_and_end, NULL);
    pthread_join(thread, NULL);
    puts("ready");
    fflush(stdout);

    char line[16];
    if (read(0, line, sizeof line) <= 0) return 0;
    for (size_t i = 0; i < 100; i++) keep(0, malloc(nallocx(size_of(i), 0)));
    for (size_t i = 0; i < THREADS; i++) count += counts[i], total += bytes[i];
    printf("%zu %zu %d %zu\n", count, total, LEAKS, leaked_bytes);
    fflush(stdout);

    if (read(0, line, sizeof line) <= 0) return 0;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
    mallctl("tcache.flush", NULL, NULL, &explicit_cache, sizeof explicit_cache);
    printf("%zu\n", allocated());
    fflush(stdout);
    return read(0, line, sizeof line) < 0;
}
