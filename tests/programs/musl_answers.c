// Allocates in every way that musl has, and from beneath its frames. Each by_ site makes three
// blocks and keeps one. The first argument may choose another job: many, sparse or exec.
#include "../cases/case.h"

#include <malloc.h>

static void *volatile kept;

SITE void *by_malloc(void) { return malloc(101); }
SITE void *by_calloc(void) { return calloc(2, 51); }
SITE void *by_realloc(void) { return realloc(kept = NULL, 103); }
SITE void *by_reallocarray(void) { return reallocarray(NULL, 8, 13); }
SITE void *by_aligned_alloc(void) { return aligned_alloc(64, 128); }
SITE void *by_memalign(void) { return memalign(256, 107); }
SITE void *by_valloc(void) { return valloc(108); }
SITE void *by_strdup(void) { return strdup(kept = "text"); }
SITE void *by_posix_memalign(void) {
    void *block;
    CHECK(posix_memalign(&block, 3, 105) == EINVAL && posix_memalign(&block, 512, 105) == 0);
    return block;
}

static void *(*const sites[])(void) = {
    by_malloc,   by_calloc, by_realloc, by_reallocarray,   by_aligned_alloc,
    by_memalign, by_valloc, by_strdup,  by_posix_memalign,
};

MALLOC_SITE(in_comparison, 10)
MALLOC_SITE(in_handler, 20)
MALLOC_SITE(in_thread_body, 30)
MALLOC_SITE(in_key_destructor, 40)
MALLOC_SITE(in_exit_handler, 50)
MALLOC_SITE(before_exec, 60)

static int compare(const void *a, const void *b) {
    free(in_comparison());
    return *(const int *)a - *(const int *)b;
}

SITE void sort(void) {
    int numbers[50];
    for (int i = 0; i < 50; i++) numbers[i] = i * 7 % 50;
    qsort(numbers, 50, sizeof *numbers, compare);
}

static void handle(int number) { kept = number ? in_handler() : NULL; }

SITE void signal_self(void) { CHECK(signal(SIGUSR1, handle) != SIG_ERR && raise(SIGUSR1) == 0); }

SITE void print(void) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    REPEAT(300) fprintf(stream, "%s %ld %f", "text", turn, 1.5);
    CHECK(fclose(stream) == 0 && asprintf(&text, "%zu", length) > 0);
}

static void destroy(void *value) { kept = value ? in_key_destructor() : NULL; }

SITE void *thread_body(void *unused) {
    pthread_key_t key;
    CHECK(pthread_key_create(&key, destroy) == 0 && pthread_setspecific(key, in_thread_body()) == 0);
    pthread_exit(unused);
}

static void at_end(void) { kept = in_exit_handler(); }

SITE void leave(void) { exit(atexit(at_end)); }

// Reading a page that was never written costs no memory, but does cost a fault.
SITE void sparse(void) {
    for (size_t size = 100; size < 1000000; size *= 3) {
        for (int round = 0; round < 3; round++) {
            char *block = kept = calloc(size, 1);
            for (size_t i = 0; i < size; i++) CHECK(((volatile char *)block)[i] == 0);
            free(kept = memset(block, 1, size));
        }
    }
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    CHECK((kept = calloc(1 << 20, 1 << 10)));
    getrusage(RUSAGE_SELF, &after);
    CHECK(after.ru_minflt - before.ru_minflt < 200);
}

int main(int count, char **arguments) {
    const char *job = count > 1 ? arguments[1] : "";
    if (!strcmp(job, "sparse")) return sparse(), 0;
    if (!strcmp(job, "exec")) return before_exec(), execv(arguments[2], arguments + 2);
    for (size_t i = 0; i < sizeof sites / sizeof *sites; i++) {
        REPEAT(*job ? 50000 : 2) free(sites[i]());
        if (!*job) sites[i]();
    }
    sort(), signal_self(), print(), in_thread(thread_body), leave();
}
