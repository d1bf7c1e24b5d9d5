// A thread forks; in the child, new threads allocate before the forking one does, and fork again.
// expect: site_child_thread allocations=80 allocated_bytes=4880 live_count=80 live_bytes=4880
// expect: site_forker allocations=30 allocated_bytes=1860 live_count=30 live_bytes=1860
// stack: via_forker site_forker
#include "case.h"

MALLOC_SITE(site_child_thread, 61)
MALLOC_SITE(site_forker, 62)

static void *run(void *unused) {
    site_child_thread();
    return unused;
}

SITE void via_forker(void) { site_forker(); }

static void child(void) {
    pthread_t threads[8];
    REPEAT(8) threads[turn] = start_thread(run, NULL);
    REPEAT(8) join_thread(threads[turn]);
    via_forker();
    IN_CHILD(via_forker());
}

static void *fork_twice(void *unused) {
    via_forker();
    IN_CHILD(child());
    return unused;
}

int main(void) { REPEAT(10) in_thread(fork_twice); }
