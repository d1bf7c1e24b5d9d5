// soak SEED STEPS, for scripts/soak. Three threads each take so many random steps under a stream of
// signals. At the end it prints how many blocks it has allocated and kept.
// With -DPLUGIN=N it is one of two plugins, whose frames differ in size.
#include "../cases/case.h"

#ifdef PLUGIN
SITE void *via_plugin(void *(*site)(void)) {
    void *volatile frame[PLUGIN * 20] = {site()};
    return frame[0];
}
#else
#include <spawn.h>
#include <stdatomic.h>
#include <sys/time.h>

enum { WORKERS = 3, SLOTS = 64 };

// Shared with forked children.
static struct {
    atomic_long allocated, kept;
} *counts;
static _Atomic(void *) slots[SLOTS];
static long steps;

SITE void *site_counted(void) {
    counts->allocated++;
    errno = EDOM;
    void *block = malloc(48);
    CHECK(block && errno == EDOM);
    return block;
}

SITE void *descend(int depth) { return depth ? descend(depth - 1) : site_counted(); }

// Blocks are freed by whichever thread comes next.
static void *churn(void *count) {
    REPEAT((long)count) free(atomic_exchange(&slots[turn % SLOTS], descend(turn % 9)));
    return NULL;
}

static void keep(void *block) { counts->kept += block != NULL; }

static void on_signal(int number) {
    int saved = errno;
    if (number == SIGUSR1) keep(site_counted());
    errno = saved;
}

static void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    keep(((void *(*)(void *(*)(void)))dlsym(plugin, "via_plugin"))(site_counted));
    CHECK(dlclose(plugin) == 0);
}

static void spawn(void) {
    pid_t child;
    char *words[] = {"true", NULL}, *empty[] = {NULL};
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, words, empty) == 0);
    reap(child);
}

static void *work(void *first_seed) {
    unsigned seed = (uintptr_t)first_seed;
    REPEAT(steps) {
        switch (rand_r(&seed) % 8) {
        case 0: churn((void *)(long)(rand_r(&seed) % 10000)); break;
        case 1: join_thread(start_thread(churn, (void *)100)); break;
        case 2: IN_CHILD(REPEAT(50) free(site_counted()); keep(site_counted())); break;
        case 3: IN_CHILD(keep(site_counted()); _exit(execl("/bin/true", "true", (char *)NULL))); break;
        case 4: use_plugin("./plugin1.so"); break;
        case 5: use_plugin("./plugin2.so"); break;
        case 6: spawn(); break;
        default: raise(SIGUSR1);
        }
        struct timespec pause = {0, 20000000};
        while (nanosleep(&pause, &pause)) continue;
    }
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    steps = atol(argv[2]);
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_handler = on_signal};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    pthread_t workers[WORKERS];
    REPEAT(WORKERS) workers[turn] = start_thread(work, (void *)(atol(argv[1]) * WORKERS + turn));
    REPEAT(WORKERS) join_thread(workers[turn]);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    REPEAT(SLOTS) free(slots[turn]);
    dprintf(1, "%ld %ld\n", counts->allocated, counts->kept);
}
#endif
