// Has blocks with a mapping to themselves: g_plain, g_guarded and g_aligned hold 8 of 1 MiB each,
// g_resized and g_moved hold 3, and 5 are lost. A thread fills more than a heap. It maps 16 MiB itself. With an
// argument it begins that like a block, and fills no heap. It says "ok", and exits at the end of its input.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, ROWS = 18000, ROW = 4000 };
void *g_plain[8], *g_guarded[8], *g_aligned[8], *g_resized[3], *g_moved[3], *g_rows[ROWS], *volatile g_last;
uint64_t *g_own;

__attribute__((noipa)) static void *filled(void *block, size_t size) { return memset(block, 1, size); }

static void *fill_heaps(void *unused) {
    for (int i = 0; i < ROWS; i++) g_rows[i] = filled(malloc(ROW), ROW);
    return unused;
}

__attribute__((noipa)) static void make_blocks(void) {
    for (int i = 0; i < 8; i++) {
        g_plain[i] = filled(malloc(MIB), MIB);
        g_aligned[i] = filled(memalign(32 << i, MIB), MIB);
        g_guarded[i] = filled(malloc(MIB), MIB);
        if (mprotect((void *)(((uintptr_t)g_guarded[i] + 4095) & -4096), 4096, PROT_NONE)) _exit(2);
    }
    g_resized[0] = realloc(malloc(MIB), 100);
    g_resized[1] = realloc(malloc(MIB), 2 * MIB);
    g_resized[2] = realloc(memalign(64, MIB), 2 * MIB);
    // They can't grow in place, and lose their alignment.
    for (int i = 0; i < 3; i++) g_moved[i] = realloc(memalign(MIB / 2, MIB), 3 * MIB + 4096 * i);
    for (int i = 0; i < 5; i++) g_last = filled(malloc(MIB), MIB);
    g_last = NULL;
}

__attribute__((noipa)) static void wipe_stack(void) {
    char bytes[16384];
    explicit_bzero(bytes, sizeof bytes);
}

int main(int argc, char **argv) {
    (void)argv;
    make_blocks();
    g_own = filled(mmap(NULL, 16 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 16 * MIB);
    if (argc > 1) g_own[0] = 0, g_own[1] = MIB | 2;
    pthread_t thread;
    if (argc == 1 && !pthread_create(&thread, NULL, fill_heaps, NULL)) pthread_join(thread, NULL);
    wipe_stack();
    char byte;
    if (write(1, "ok\n", 3) != 3) return 2;
    while (read(0, &byte, 1) > 0) {}
}
