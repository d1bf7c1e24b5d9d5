// A service that nobody traces. It has a holder of each kind and ten leaks of 1,000 bytes, among
// freed blocks that still point to them.
//
// Each line "N" adds N sessions. The answer is its pid, the sum of malloc_usable_size over the blocks
// of g_sessions, and all that the allocator says it has given out, or 0. Other lines come first:
//
//     hide     keeps a block of 3,000 bytes only in a mapping that is marked with MADV_DONTDUMP
//     share    keeps one only in shared memory
//     split N  makes N more mappings
//     abort    leaves a core
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEP(pointer) ({ __asm__ volatile("" : : "r"(pointer) : "memory"); })

struct session {
    struct session *next;
    void *buffer;
    char note[48];
};
struct session *g_sessions;
void *g_blobs[50], *g_large, *g_pages;
__thread void *t_scratch;
static pthread_barrier_t ready;

// jemalloc's, if it is there.
int mallctl(const char *, void *, size_t *, void *, size_t) __attribute__((weak));

__attribute__((noipa)) static void add(long count) {
    while (count-- > 0) {
        struct session *session = calloc(1, sizeof *session);
        session->next = g_sessions;
        session->buffer = calloc(1, 200);
        snprintf(session->note, sizeof session->note, "%s-%s", "private", "content");
        g_sessions = session;
    }
}

__attribute__((noipa)) static void leak(void) {
    void **freed[20];
    for (int i = 0; i < 20; i++) freed[i] = calloc(1, 400 + 80 * (i % 4));
    for (int i = 0; i < 5; i++) freed[i][5] = calloc(1, 1000);
    for (int i = 0; i < 20; i++) KEEP(freed[i]), free(freed[i]);
}

__attribute__((noipa)) static void wipe(void) {
    volatile char room[32 << 10];
    for (unsigned i = 0; i < sizeof room; i++) room[i] = 0;
}

__attribute__((noipa)) static void serve(void) {
    // As large as glibc's cache of a thread, which thread-local variables point to.
    t_scratch = calloc(1, 640);
    void *volatile request = calloc(1, 7000);
    wipe();
    pthread_barrier_wait(&ready);
    while (request) pause();
}

static void *worker(void *unused) {
    add(100);
    leak();
    wipe();
    serve();
    return unused;
}

__attribute__((noipa)) static void keep_in_pages(int is_shared) {
    int kind = is_shared ? MAP_SHARED : MAP_PRIVATE;
    void **pages = g_pages = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS, -1, 0);
    if (!is_shared) madvise(pages, 1 << 20, MADV_DONTDUMP);
    pages[9] = calloc(1, 3000);
}

static void split(long count) {
    char *pages = mmap(NULL, count * getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count; i += 2) mprotect(pages + i * getpagesize(), 1, PROT_READ);
}

static size_t given_out(void) {
    size_t bytes = 0;
    if (mallctl) {
        mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
        mallctl("stats.allocated", &bytes, &(size_t){sizeof bytes}, NULL, 0);
    }
#if __GLIBC_MINOR__ >= 33
    else bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
#endif
    return bytes;
}

__attribute__((noipa)) static void obey(const char *line) {
    if (!strncmp(line, "split", 5)) split(atol(line + 5));
    else if (line[0] == 'a') abort();
    else if (line[0] > '9') keep_in_pages(line[0] == 's');
    add(atol(line));
    size_t usable = 0;
    for (struct session *it = g_sessions; it; it = it->next)
        usable += malloc_usable_size(it) + malloc_usable_size(it->buffer);
    printf("%d %zu %zu\n", getpid(), usable, given_out());
    fflush(stdout);
}

int main(void) {
    static char input[4096], output[4096], line[32] = "400";
    setvbuf(stdin, input, _IOFBF, sizeof input);
    setvbuf(stdout, output, _IOFBF, sizeof output);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 0; i < 50; i++) g_blobs[i] = calloc(1, 2000);
    g_large = calloc(1, 3 << 20);
    pthread_t thread;
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, worker, NULL);
    pthread_barrier_wait(&ready);
    leak();
    do {
        obey(line);
        wipe();
    } while (fgets(line, sizeof line, stdin));
    _exit(0);
}
