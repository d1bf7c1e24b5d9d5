// Threads that allocate, load a library, start threads and fork without rest, and check their
// blocks and registers as they go. Each line of input is answered with "ok" once every one of them
// has made progress. Built with -DPLUGIN -shared, it is the library whose path it takes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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

static void load(unsigned round) {
    int flags[] = {RTLD_NOW, RTLD_LAZY, RTLD_NOW | RTLD_DEEPBIND};
    void *plugin = dlopen(plugin_path, flags[round % 3]);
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
} workers[] = {{allocate, 0}, {allocate, 0}, {load, 0}, {load, 0}, {spawn, 0}, {compute, 0}};
enum { WORKERS = sizeof workers / sizeof *workers };

static void *toil(void *argument) {
    for (struct worker *worker = argument;; worker->rounds++) worker->work(worker->rounds);
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    plugin_path = arguments[1];
    for (int i = 0; i < WORKERS; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, toil, &workers[i]));
    }
    char line[16];
    do {
        unsigned seen[WORKERS];
        for (int i = 0; i < WORKERS; i++) seen[i] = workers[i].rounds;
        for (int i = 0; i < WORKERS; i++)
            while (workers[i].rounds == seen[i]) CHECK(!usleep(200));
        puts("ok");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    _exit(ferror(stdin));
}
#endif
