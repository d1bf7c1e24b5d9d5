// With a cancellation pending, a thread makes its first allocation, many more, and forks.
// None of that is a cancellation point.
// expect: site_pending allocations=200000 allocated_bytes=3200000 live_count=0 live_bytes=0
// expect: site_child allocations=1 allocated_bytes=17 live_count=1 live_bytes=17
// expect: site_cleanup allocations=1 allocated_bytes=18 live_count=1 live_bytes=18
#include "case.h"

MALLOC_SITE(site_pending, 16)
MALLOC_SITE(site_child, 17)
MALLOC_SITE(site_cleanup, 18)

static volatile int cancelled;
static volatile pid_t child;

static void cleanup(void *unused) { CHECK(site_cleanup() != unused); }

static void *run(void *unused) {
    pthread_cleanup_push(cleanup, NULL);
    while (!cancelled) sched_yield();
    REPEAT(200000) free(site_pending());
    child = fork();
    if (child == 0) _exit(site_child() ? 42 : 1);
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return unused;
}

int main(void) {
    pthread_t thread = start_thread(run, NULL);
    CHECK(pthread_cancel(thread) == 0);
    cancelled = 1;
    int status;
    CHECK(join_thread(thread) == PTHREAD_CANCELED && child > 0);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 42);
}
