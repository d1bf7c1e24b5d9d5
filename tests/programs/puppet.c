// Prints its pid, then does what each line of input says and answers with one line.
#include "../cases/case.h"

static volatile sig_atomic_t received[NSIG];

MALLOC_SITE(site_kept, 100)
MALLOC_SITE(site_churned, 40)
MALLOC_SITE(site_child, 60)

static void count_signal(int number) { received[number]++; }

static void *churn(void *count) {
    REPEAT((long)count) free(site_churned());
    return NULL;
}

static void count_signals(void) {
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
    for (int number = 1; number < NSIG; number++) sigaction(number, &action, NULL);
}

// Fills everything that it shares with another process with one byte.
static void scribble(int byte) {
    char line[512], access[5];
    char *start, *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%p-%p %4s", &start, &end, access) == 3 && !strcmp(access, "rw-s"))
            memset(start, byte, end - start);
    fclose(maps);
}

// How often it has given up the processor to wait.
static long waits(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static long obey(const char *order, long number) {
    long before = waits();
    if (!strcmp(order, "keep")) REPEAT(number) site_kept();
    else if (!strcmp(order, "churn")) return churn((void *)number), waits() - before;
    else if (!strcmp(order, "thread")) join_thread(start_thread(churn, (void *)number));
    else if (!strcmp(order, "fork")) IN_CHILD(REPEAT(number) site_child());
    else if (!strcmp(order, "shell")) return system("exit 0");
    else if (!strcmp(order, "count-signals")) count_signals();
    else if (!strcmp(order, "received")) return received[number];
    else if (!strcmp(order, "own-group")) return setpgid(0, 0);
    else if (!strcmp(order, "scribble")) scribble(number);
    else if (!strcmp(order, "raise")) raise(number);
    else if (!strcmp(order, "_exit")) _exit(number);
    else CHECK(!"a known order");
    return 0;
}

int main(void) {
    char line[64], order[32];
    set_limit(RLIMIT_CORE, 0);
    dprintf(1, "%d\n", getpid());
    while (fgets(line, sizeof line, stdin)) {
        long number = 0;
        CHECK(sscanf(line, "%31s %ld", order, &number) >= 1);
        dprintf(1, "%ld\n", obey(order, number));
    }
}
