// Makes the same blocks under any allocator, as do known_figures.cpp and known_figures.rs.
// It prints "ready" and "done", and waits for a line after each. The figures of each site are in
// tests/allocators/matrix/figures.rs.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef GET
#define GET(size) malloc(size)
#define PUT(block) free(block)
#define GET_ALIGNED(size) aligned_alloc(256, size)
#define PUT_ALIGNED(block) free(block)
#endif

#define SITE __attribute__((noipa)) void
#define MEGABYTE (1 << 20)

void *volatile g_old, *volatile g_cache, *volatile g_zeroed[100], *volatile g_grown[50];
static void *volatile handed[300];

// Clears a block, so that it holds no pointer of an earlier one, and links it to another.
__attribute__((noipa)) static void *linked(void *block, size_t size, void *next) {
    *(void **)memset(block, 0, size) = next;
    return block;
}

SITE site_old(void) {
    for (int i = 0; i < 200; i++) g_old = linked(GET(512), 512, g_old);
}

SITE site_churn(void) {
    for (int i = 0; i < 7000; i++) PUT(linked(GET(16 + i % 7 * 40), 16, NULL));
}

SITE site_zeroed(void) {
    for (int i = 0; i < 100; i++) g_zeroed[i] = calloc(10, 32);
}

SITE site_grown(void) {
    for (int i = 0; i < 50; i++) {
        g_grown[i] = malloc(16);
        g_grown[i] = linked(realloc(g_grown[i], 5000), 5000, NULL);
    }
}

SITE site_aligned(void) {
    for (int i = 0; i < 20; i++) PUT_ALIGNED(linked(GET_ALIGNED(768), 768, NULL));
}

SITE site_cache(void) {
    for (int i = 0; i < 500; i++) g_cache = linked(GET(1000), 1000, g_cache);
}

SITE site_handed(void) {
    for (int i = 0; i < 300; i++) handed[i] = linked(GET(72), 72, NULL);
}

// Between the lost blocks lie freed ones that pointed to them.
SITE site_lost(void) {
    for (int i = 0; i < 30; i++) {
        void *lost = linked(GET(120), 120, linked(GET(48), 48, NULL));
        void **freed = (void **)linked(GET(120), 120, NULL);
        ((void *volatile *)freed)[5] = lost;
        PUT(freed);
    }
}

SITE site_lost_large(void) {
    void *volatile lost = linked(GET(3 * MEGABYTE), 3 * MEGABYTE, NULL);
    (void)lost;
}

SITE site_peak(void) {
    void *blocks[8];
    for (int i = 0; i < 8; i++) blocks[i] = linked(GET(2 * MEGABYTE), 8, NULL);
    for (int i = 0; i < 8; i++) PUT(blocks[i]);
}

// A thread that ends leaves no stale pointer in a stack or a register.
static void *work(void *unused) {
    site_cache(), site_handed(), site_lost(), site_lost_large();
    return unused;
}

static void stand(const char *line) {
    char answer;
    if (write(1, line, strlen(line)) < 0 || read(0, &answer, 1) < 0) abort();
}

int main(void) {
    site_old();
    stand("ready\n");
    site_churn(), site_zeroed(), site_grown(), site_aligned();
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL)) abort();
    for (int i = 0; i < 300; i++) PUT(handed[i]), handed[i] = NULL;
    site_peak();
    stand("done\n");
}
