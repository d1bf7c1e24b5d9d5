// Threads that allocate, load a library, start threads and fork without rest, and check their
// blocks and registers as they go. Each line of input is answered with "ok" once every one of them
// has made progress. Built with -DPLUGIN -shared, it is the library whose path it takes.
//
// With -DJEMALLOC or -DMIMALLOC it also calls that allocator's own functions, and signals keep
// interrupting the threads that allocate, some of them for long.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef JEMALLOC
#define JEMALLOC_NO_DEMANGLE
#include <jemalloc/jemalloc.h>
#endif
#ifdef MIMALLOC
#include <mimalloc.h>
#endif
#if defined JEMALLOC || defined MIMALLOC
#define OWN_ALLOCATOR 1
#else
#define OWN_ALLOCATOR 0
#endif

#ifdef PLUGIN
char *plugin_copy(const char *text) {
    char *copy = malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}
#else
#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "failed: %s\n", #condition), abort()

static const char *plugin_path;

static void allocate(unsigned round) {
    static __thread unsigned char *blocks[64];
    unsigned slot = round % 64, size = 1 + round * 7919 % 3000;
    CHECK(!blocks[slot] || blocks[slot][0] == slot);
    if (round % 3) free(blocks[slot]), blocks[slot] = NULL;
    unsigned char *block = realloc(blocks[slot], size);
    CHECK(block);
    blocks[slot] = memset(block, slot, size);
}

#if OWN_ALLOCATOR
static void *checked(unsigned char *block, unsigned char first) {
    CHECK(block && *(volatile unsigned char *)block == first);
    *block = first + 1;
    return block;
}

// These small blocks take the fast paths, so much of the time goes to the first instructions.
static void allocate_by_name(unsigned round) {
    size_t size = 8 + round % 100;
#ifdef JEMALLOC
    je_free(checked(je_calloc(1, size), 0));
    je_sdallocx(je_malloc(size), size, 0);
    je_dallocx(checked(je_rallocx(checked(je_mallocx(size, MALLOCX_ZERO), 0), 200, 0), 1), 0);
#endif
#ifdef MIMALLOC
    mi_free(mi_malloc(size));
    mi_free(checked(mi_realloc_aligned(checked(mi_zalloc_aligned(size, 32), 0), 200, 32), 1));
    if (round % 1024) return;
    mi_heap_t *heap = mi_heap_new();
    checked(mi_heap_zalloc(heap, size), 0);
    mi_heap_destroy(heap);
#endif
}

// While this sleeps, only the signal's frame tells where the thread will go on.
static void on_signal(int number) {
    static atomic_uint count;
    int saved = errno;
    if (number == SIGUSR1 && count++ % 8 == 0) nanosleep(&(struct timespec){0, 1000000}, NULL);
    errno = saved;
}

static void interrupt(unsigned round);
#endif

static void load(unsigned round) {
    // RTLD_DEEPBIND would give the library glibc's `malloc`, and this program may have another.
    int flags[] = {RTLD_NOW, RTLD_LAZY, RTLD_NOW | RTLD_DEEPBIND};
    void *plugin = dlopen(plugin_path, flags[round % (OWN_ALLOCATOR ? 2 : 3)]);
    CHECK(plugin);
    char *copy = ((char *(*)(const char *))dlsym(plugin, "plugin_copy"))("text");
    CHECK(copy && !strcmp(copy, "text"));
    free(copy);
    CHECK(!dlclose(plugin));
}

static void *briefly(void *text) { return strdup(text); }

static void spawn(unsigned round) {
    pthread_t thread;
    void *copy;
    CHECK(!pthread_create(&thread, NULL, briefly, "text") && !pthread_join(thread, &copy));
    free(copy);
    if (round % 64) return;
    int status, child = fork();
    if (child == 0) _exit(!briefly("text"));
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void compute(unsigned round) {
    *(volatile int *)&errno = EDOM;
    double sum = 0;
    for (int i = 1; i <= 20000; i++) sum += i;
    CHECK(sum == 200010000.0 && *(volatile int *)&errno == EDOM);
    (void)round;
}

static struct worker {
    void (*work)(unsigned);
    atomic_uint rounds;
} workers[] = {
    {allocate, 0}, {allocate, 0},
#if OWN_ALLOCATOR
    {allocate_by_name, 0}, {allocate_by_name, 0}, {interrupt, 0},
#endif
    {load, 0}, {load, 0}, {spawn, 0}, {compute, 0},
};
enum { WORKERS = sizeof workers / sizeof *workers };
static pthread_t threads[WORKERS];

#if OWN_ALLOCATOR
// The first four workers are those that allocate.
static void interrupt(unsigned round) {
    CHECK(!pthread_kill(threads[round % 4], SIGUSR1));
    usleep(50);
}

__attribute__((constructor)) static void start_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    CHECK(!sigaction(SIGUSR1, &action, NULL) && !sigaction(SIGPROF, &action, NULL));
    CHECK(!setitimer(ITIMER_PROF, &(struct itimerval){{0, 100}, {0, 100}}, NULL));
}
#endif

static void *toil(void *argument) {
    for (struct worker *worker = argument;; worker->rounds++) worker->work(worker->rounds);
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    plugin_path = arguments[1];
    for (int i = 0; i < WORKERS; i++) CHECK(!pthread_create(&threads[i], NULL, toil, &workers[i]));
    char line[16];
    do {
        unsigned seen[WORKERS];
        for (int i = 0; i < WORKERS; i++) seen[i] = workers[i].rounds;
        for (int i = 0; i < WORKERS; i++)
            while (workers[i].rounds == seen[i]) CHECK(!usleep(200) || OWN_ALLOCATOR);
        puts("ok");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    _exit(ferror(stdin));
}
#endif
