// Has no descriptor left when it starts threads, loads new stacks and forks.
// expect: site_thread allocations=100 allocated_bytes=1100 live_count=100 live_bytes=1100
// expect-or-warn: site_child allocations=1 allocated_bytes=13 live_count=1 live_bytes=13
// warning: not traced
#include "case.h"

MALLOC_SITE(site_thread, 11)
MALLOC_SITE(site_child, 13)

static pthread_barrier_t all_alive;

static void *run(void *unused) {
    site_thread();
    pthread_barrier_wait(&all_alive);
    return unused;
}

int main(void) {
    set_limit(RLIMIT_NOFILE, 16);
    while (open("/dev/null", O_RDONLY) >= 0) continue;
    pthread_t threads[100];
    pthread_barrier_init(&all_alive, NULL, 100);
    REPEAT(100) threads[turn] = start_thread(run, NULL);
    REPEAT(100) join_thread(threads[turn]);
    IN_CHILD(errno = 0; CHECK(site_child() && errno == 0));
}
