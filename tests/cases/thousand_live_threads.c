// A thousand threads are alive at once. Each allocates little, and costs little shared memory.
// expect: site_crowded allocations=101000 allocated_bytes=9898000 live_count=1000
#include "case.h"

MALLOC_SITE(site_crowded, 98)

static pthread_barrier_t everyone;

static void *run(void *unused) {
    REPEAT(100) free(site_crowded());
    if (pthread_barrier_wait(&everyone)) CHECK(status_kib("RssShmem:") < 128 << 10);
    pthread_barrier_wait(&everyone);
    site_crowded();
    return unused;
}

int main(void) {
    pthread_t threads[1000];
    pthread_barrier_init(&everyone, NULL, 1000);
    REPEAT(1000) threads[turn] = start_thread(run, NULL);
    REPEAT(1000) join_thread(threads[turn]);
}
