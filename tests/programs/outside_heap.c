// Uses 32 MiB that is not heap, in the way that its argument names.
// The pauses let the collector see it. Only `mapping` and `break` are unexplained growth.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 16, EACH = 2 << 20, ALL = THREADS * EACH, PAUSE = 600000 };

static char globals[ALL];
static pthread_barrier_t all_deep;

static void touch(volatile char *bytes, size_t size) {
    for (size_t at = 0; at < size; at += 4096) bytes[at] = 1;
}

static void *go_deep(void *nothing) {
    char frame[EACH];
    touch(frame, EACH);
    pthread_barrier_wait(&all_deep);
    usleep(PAUSE);
    return nothing;
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    void *volatile block = malloc(10);
    free(block);
    if (!strcmp(mode, "stacks")) {
        pthread_t threads[THREADS];
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 2 * EACH);
        pthread_barrier_init(&all_deep, NULL, THREADS);
        for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], &attributes, go_deep, NULL);
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
        usleep(PAUSE);
    } else if (!strcmp(mode, "globals")) {
        touch(globals, ALL);
        usleep(PAUSE);
        execl(argv[0], argv[0], "nothing", NULL);
    } else if (!strcmp(mode, "mapping")) {
        touch(mmap(NULL, ALL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ALL);
        usleep(PAUSE);
    } else if (!strcmp(mode, "break")) {
        touch(sbrk(ALL), ALL);
        usleep(PAUSE);
    } else if (!strcmp(mode, "crash")) {
        raise(SIGSEGV);
    }
}
