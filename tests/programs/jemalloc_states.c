// Puts jemalloc in the state that its argument names, and says "ready". It leaks nothing.
//
//   busy     Threads grow and shrink their lists nonstop.
//   forked   It is the child of a process whose threads had full tcaches. It says its pid instead.
//   mapped   It has 48 MiB of blocks, between mappings of its own that have 32 MiB in all.
//   damaged  Each line of input makes it overwrite more of jemalloc's metadata.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, SLOTS = 4000, BASE_ALIGNMENT = 2 << 20 };

void *volatile g_slots[THREADS][SLOTS];
static pthread_barrier_t barrier;
static uint64_t *metadata[1 << 16];
static size_t metadata_count;

static size_t size_of(size_t index) { return 8 + (index * 7919) % ((size_t)16 << (index % 12)); }

static void fill(size_t thread, size_t step) {
    for (size_t i = 0; i < SLOTS; i += step) g_slots[thread][i] = malloc(size_of(i));
}

static void empty(size_t thread, size_t step) {
    for (size_t i = 0; i < SLOTS; i += step) {
        void *block = g_slots[thread][i];
        g_slots[thread][i] = NULL;
        free(block);
    }
}

static void *work(void *argument) {
    size_t thread = (size_t)argument % THREADS;
    fill(thread, 1);
    empty(thread, 2);
    pthread_barrier_wait(&barrier);
    while ((size_t)argument < THREADS) pause();
    for (;;) {
        fill(thread, 2);
        empty(thread, 2);
    }
}

static void start_threads(int are_busy) {
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_create(&thread, NULL, work, (void *)(are_busy ? THREADS + i : i));
    }
    pthread_barrier_wait(&barrier);
}

// The words in use in each block of metadata, which starts with its size and has no arena.
static void find_metadata(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    while (fgets(line, sizeof line, maps)) {
        uintptr_t at = strtoul(line, NULL, 16), end = strtoul(strchr(line, '-') + 1, NULL, 16);
        if (!strstr(line, "rw-p") || strpbrk(line, "/[")) continue;
        for (at += -at % BASE_ALIGNMENT; at < end; at += BASE_ALIGNMENT) {
            uint64_t *block = (uint64_t *)at;
            if (!block[0] || block[0] % BASE_ALIGNMENT || (block[2] & 0xfff) != 0xfff) continue;
            for (size_t i = 8; i < block[0] / 8 && metadata_count < 1 << 16; i++) {
                if (block[i]) metadata[metadata_count++] = &block[i];
            }
        }
    }
    fclose(maps);
}

static void damage(void) {
    for (int i = 0; i < 300; i++) {
        uint64_t *word = metadata[random() % metadata_count];
        uint64_t choices[] = {*word ^ 1ull << random() % 64, *metadata[random() % metadata_count],
                              (uintptr_t)word, 0, UINT64_MAX};
        *word = choices[random() % 5];
    }
}

int main(int argc, char **argv) {
    char line[16] = "ready\n";
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "mapped")) {
        for (size_t i = 0; i < 8; i++) {
            int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            memset(mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, flags, -1, 0), 1, 4 << 20);
            g_slots[0][i] = memset(malloc(6 << 20), 1, 6 << 20);
        }
    } else {
        start_threads(!strcmp(argv[1], "busy"));
    }
    if (!strcmp(argv[1], "forked")) {
        if (fork() > 0) _exit(wait(NULL) < 0);
        snprintf(line, sizeof line, "%d\n", getpid());
    }
    if (!strcmp(argv[1], "damaged")) find_metadata();
    while (write(1, line, strlen(line)) > 0 && read(0, &argc, 1) > 0) {
        if (metadata_count) damage();
    }
    _exit(0);
}
