// Holds blocks right above guard pages: in a table, and in the frames of threads that have used all of
// their stacks. Only one block of 1,000 bytes is lost. It says "ok", and exits at the end of its input.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 16, GUARD_INSTALL = 102 };
static pthread_barrier_t all;
void *volatile g_last;

__attribute__((noipa)) static void fill_stack(const char *bottom) {
    size_t length = (char *)__builtin_frame_address(0) - bottom - 2048;
    volatile char *bytes = alloca(length);
    for (size_t i = 0; i < length; i++) bytes[i] = 1;
}

static void *work(void *unused) {
    pthread_attr_t settings;
    void *bottom;
    size_t size;
    pthread_getattr_np(pthread_self(), &settings);
    pthread_attr_getstack(&settings, &bottom, &size);
    pthread_attr_destroy(&settings);
    fill_stack(bottom);
    void *volatile held = malloc(10000);
    pthread_barrier_wait(&all);
    while (held) pause();
    return unused;
}

int main(void) {
    char *mapping = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (madvise(mapping, 4096, GUARD_INSTALL)) mprotect(mapping, 4096, PROT_NONE);
    for (int i = 0; i < 1000; i++) ((void **)(mapping + 4096))[i] = malloc(100);

    pthread_attr_t settings;
    pthread_attr_init(&settings);
    pthread_attr_setstacksize(&settings, 65536);
    pthread_barrier_init(&all, NULL, THREADS + 1);
    pthread_t thread;
    for (int i = 0; i < THREADS; i++) pthread_create(&thread, &settings, work, NULL);
    pthread_barrier_wait(&all);
    g_last = malloc(1000);
    g_last = NULL;
    char byte;
    if (write(1, "ok\n", 3) != 3) return 2;
    while (read(0, &byte, 1) > 0) {}
}
