// Four threads each lose a block of 1,000 bytes and are joined, so that glibc keeps their stacks. The
// argument says where the last pointer was. Built with -DPLUGIN, it is the library for `plugin`.
#define _GNU_SOURCE
#include <stdlib.h>
#ifdef PLUGIN
static __thread char *t_scratch;
char *scratch(void) { return t_scratch ? t_scratch : (t_scratch = malloc(1000)); }
#else
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4 };
static const char *how;
static __thread char *volatile t_own;
static pthread_barrier_t all;
pthread_t g_threads[THREADS];

static int is(const char *name) { return !strcmp(how, name); }

__attribute__((noipa)) static void lose_in_frame(void) {
    char *volatile deep[400];
    deep[0] = malloc(1000);
    deep[0][0] = 1;
}

static void *work(void *scratch) {
    pthread_barrier_wait(&all);
    if (is("frame") || is("unguarded")) lose_in_frame();
    if (is("local")) t_own = malloc(1000);
    if (is("plugin")) ((char *(*)(void))scratch)()[0] = 1;
    return is("result") || is("unjoined") ? malloc(1000) : NULL;
}

__attribute__((noipa)) static void start(pthread_t *thread) {
    pthread_attr_t settings;
    pthread_attr_init(&settings);
    if (is("unguarded")) pthread_attr_setguardsize(&settings, 0);
    void *argument = is("plugin") ? dlsym(dlopen("./plugin.so", RTLD_NOW), "scratch") : NULL;
    pthread_create(thread, &settings, work, is("argument") ? malloc(1000) : argument);
}

int main(int argc, char **argv) {
    how = argv[argc - 1];
    pthread_barrier_init(&all, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) start(&g_threads[i]);
    // `unjoined` loses nothing, as the results can still be asked for.
    for (int i = 0; i < THREADS; i++) is("unjoined") ? usleep(20000) : pthread_join(g_threads[i], NULL);
}
#endif
